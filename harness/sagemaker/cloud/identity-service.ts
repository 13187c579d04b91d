// IAM and STS of an account in which every role exists, trusts SageMaker, and may do anything.
import { createHash } from "node:crypto";
import { z } from "zod";
import type { Clock } from "../../base/clock.ts";
import { partitionOf } from "../../model/regions.ts";
import type { Credentials } from "../../storage/s3-client.ts";
import { ApiError } from "./api-error.ts";
import { integer, list, parseRequest, text } from "./constraints.ts";
import type { QueryOperations } from "./query-service.ts";

/** Where the console puts the roles that it makes, so an ARN that was built from a role's name alone is wrong. */
const ROLE_PATH = "/service-role/";

const TRUST_POLICY = {
  Version: "2012-10-17",
  Statement: [{ Effect: "Allow", Principal: { Service: "sagemaker.amazonaws.com" }, Action: "sts:AssumeRole" }],
};

const NAME = "[\\w+=,.@-]+";
const ROLE_ARN = new RegExp(`^arn:[\\w-]+:iam::(\\d{12}):role/(?:\\S*/)?(${NAME})$`);

const parse = <Schema extends z.ZodType>(schema: Schema, form: unknown) =>
  parseRequest(schema, form, "ValidationError");

const simulation = z.object({
  PolicySourceArn: text(20, 2048),
  ActionNames: list(text(3, 128), 1, 1000),
  // An empty list travels as an empty value.
  ResourceArns: z.union([z.literal(""), list(text(1, 2048), 1, 1000)]).optional(),
});

export function iamOperations(account: string, clock: Clock): QueryOperations {
  const CreateDate = new Date(clock.now());
  return {
    GetRole(form, { region }) {
      const { RoleName } = parse(z.object({ RoleName: text(1, 64, NAME) }), form);
      return {
        Role: {
          Path: ROLE_PATH,
          RoleName,
          RoleId: roleIdOf(RoleName),
          Arn: `arn:${partitionOf(region).name}:iam::${account}:role${ROLE_PATH}${RoleName}`,
          CreateDate,
          AssumeRolePolicyDocument: encodeURIComponent(JSON.stringify(TRUST_POLICY)),
          MaxSessionDuration: 3600,
        },
      };
    },
    SimulatePrincipalPolicy(form) {
      const { ActionNames, ResourceArns } = parse(simulation, form);
      const EvaluationResults = ActionNames.flatMap((EvalActionName) =>
        (ResourceArns || ["*"]).map((EvalResourceName) => ({
          EvalActionName,
          EvalResourceName,
          EvalDecision: "allowed",
        })),
      );
      return { EvaluationResults, IsTruncated: false };
    },
  };
}

interface RoleSession {
  account: string;
  role: string;
  name: string;
}

const assumption = z.object({
  RoleArn: text(20, 2048),
  RoleSessionName: text(2, 64, NAME),
  DurationSeconds: z.coerce.number().pipe(integer(900, 43_200)).default(3600),
});

export function stsOperations(account: string, credentials: Credentials, clock: Clock): QueryOperations {
  // A role and not a user, as in a notebook or a build: `get_execution_role()` refuses a user.
  const ownSession: RoleSession = { account, role: "SageMakerRole", name: "spotcheck" };
  const sessions = new Map<string | undefined, RoleSession>();
  return {
    GetCallerIdentity(_, { region, sessionToken }) {
      const session = sessions.get(sessionToken) ?? ownSession;
      const { AssumedRoleId, Arn } = userOf(session, region);
      return { UserId: AssumedRoleId, Account: session.account, Arn };
    },
    AssumeRole(form, { region }) {
      const { RoleArn, RoleSessionName, DurationSeconds } = parse(assumption, form);
      const [, owner, role] = ROLE_ARN.exec(RoleArn) ?? [];
      if (!owner || !role) throw new ApiError("ValidationError", `${RoleArn} is invalid`);
      const session = { account: owner, role, name: RoleSessionName };
      const SessionToken = createHash("sha256").update(JSON.stringify(session)).digest("base64url");
      sessions.set(SessionToken, session);
      return {
        // The run's own keys, which are the only ones that the S3 server knows. The token tells sessions apart.
        Credentials: {
          AccessKeyId: credentials.accessKeyId,
          SecretAccessKey: credentials.secretAccessKey,
          SessionToken,
          Expiration: new Date(clock.now() + DurationSeconds * 1000),
        },
        AssumedRoleUser: userOf(session, region),
      };
    },
  };
}

const userOf = ({ account, role, name }: RoleSession, region: string) => ({
  AssumedRoleId: `${roleIdOf(role)}:${name}`,
  Arn: `arn:${partitionOf(region).name}:sts::${account}:assumed-role/${role}/${name}`,
});

const roleIdOf = (name: string) => `AROA${createHash("sha256").update(name).digest("hex").slice(0, 17).toUpperCase()}`;
