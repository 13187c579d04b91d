import { CreateRoleCommand, GetRoleCommand, IAMClient, SimulatePrincipalPolicyCommand } from "@aws-sdk/client-iam";
import { GetObjectCommand, PutObjectCommand, S3Client } from "@aws-sdk/client-s3";
import { AssumeRoleCommand, GetCallerIdentityCommand, STSClient } from "@aws-sdk/client-sts";
import type { Session } from "spotcheck";
import { describe, expect, test } from "spotcheck/vitest";

const ROLE = "arn:aws:iam::123456789012:role/team/Launcher";

const connectionTo = ({ environment, region }: Session) => ({
  region,
  endpoint: environment.AWS_ENDPOINT_URL_IAM ?? expect.unreachable("The session has no endpoint for IAM."),
  credentials: {
    accessKeyId: environment.AWS_ACCESS_KEY_ID ?? "",
    secretAccessKey: environment.AWS_SECRET_ACCESS_KEY ?? "",
  },
  maxAttempts: 1,
});

test("a role lies under a path, trusts SageMaker, and may do what it is asked about", async ({ session }) => {
  const iam = new IAMClient(connectionTo(session));
  const { Account } = await session.clients.sts.send(new GetCallerIdentityCommand());

  const { Role } = await iam.send(new GetRoleCommand({ RoleName: "Training" }));
  expect(Role?.Arn).toBe(`arn:aws:iam::${Account}:role/service-role/Training`);
  expect(decodeURIComponent(Role?.AssumeRolePolicyDocument ?? "")).toContain('"Service":"sagemaker.amazonaws.com"');

  const question = { PolicySourceArn: Role?.Arn, ActionNames: ["s3:GetObject", "s3:PutObject"], ResourceArns: [] };
  expect((await iam.send(new SimulatePrincipalPolicyCommand(question))).EvaluationResults).toEqual([
    { EvalActionName: "s3:GetObject", EvalResourceName: "*", EvalDecision: "allowed" },
    { EvalActionName: "s3:PutObject", EvalResourceName: "*", EvalDecision: "allowed" },
  ]);
  expect(session.calls()).toEqual({ "iam:GetRole": 1, "iam:SimulatePrincipalPolicy": 1 });
});

test("IAM refuses an ARN for a name, and denies what it lacks", async ({ session }) => {
  const iam = new IAMClient(connectionTo(session));
  await expect(iam.send(new GetRoleCommand({ RoleName: ROLE }))).rejects.toMatchObject({ name: "ValidationError" });
  await expect(
    iam.send(new CreateRoleCommand({ RoleName: "New", AssumeRolePolicyDocument: "{}" })),
  ).rejects.toMatchObject({ name: "AccessDenied", message: expect.stringContaining("no iam operation CreateRole") });
});

test("an assumed role has its own identity, and reaches S3", async ({ session }) => {
  const { Credentials } = await session.clients.sts.send(
    new AssumeRoleCommand({ RoleArn: ROLE, RoleSessionName: "nightly" }),
  );
  const credentials = {
    accessKeyId: Credentials?.AccessKeyId ?? "",
    secretAccessKey: Credentials?.SecretAccessKey ?? "",
    sessionToken: Credentials?.SessionToken,
  };
  const assumed = { ...connectionTo(session), credentials };

  expect(await new STSClient(assumed).send(new GetCallerIdentityCommand())).toMatchObject({
    Account: "123456789012",
    Arn: "arn:aws:sts::123456789012:assumed-role/Launcher/nightly",
  });
  const object = { Bucket: await session.defaultBucket(), Key: "a b" };
  await new S3Client({ ...assumed, forcePathStyle: true }).send(new PutObjectCommand({ ...object, Body: "kept" }));
  expect(await (await session.clients.s3.send(new GetObjectCommand(object))).Body?.transformToString()).toBe("kept");
  expect(session.calls()["sts:AssumeRole"]).toBe(1);
});

describe("under a scenario", () => {
  test.override({
    scenario: { throttling: [{ operation: "GetRole", times: 1 }], lostReplies: [{ operation: "AssumeRole" }] },
  });

  test("IAM is throttled and STS loses a reply", async ({ session }) => {
    const getRole = () => new IAMClient(connectionTo(session)).send(new GetRoleCommand({ RoleName: "Training" }));
    await expect(getRole()).rejects.toMatchObject({ name: "Throttling", message: "Rate exceeded" });
    await expect(getRole()).resolves.toHaveProperty("Role");

    const assume = new AssumeRoleCommand({ RoleArn: ROLE, RoleSessionName: "nightly" });
    await expect(new STSClient(connectionTo(session)).send(assume)).rejects.toMatchObject({ code: "ECONNRESET" });
  });
});
