// The whole run's traffic is checked at its end, by fixtures/traffic/global-setup.ts. This shows what that check sees.
import { join } from "node:path";
import { expect } from "spotcheck/vitest";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { type ApiModels, apiModelsOf } from "../fixtures/traffic/api-models.ts";
import { departuresOf } from "../fixtures/traffic/conformance.ts";
import type { Exchange } from "../fixtures/traffic/recording.ts";
import { test as base, runVitest } from "../fixtures/user-project.ts";

let models: Promise<ApiModels> | undefined;
const test = base.extend<{ check: (exchange: Partial<Exchange>) => string[] }>({
  async check({ machine }, use) {
    models ??= apiModelsOf(machine.python);
    const loaded = await models;
    const usual = { service: "", region: "", method: "POST", url: "/", headers: {}, body: "", status: 200, reply: "" };
    await use((exchange) => departuresOf({ ...usual, ...exchange }, loaded));
  },
});

const json = (service: string, operation: string, input: object, output: object, status = 200) => ({
  service,
  headers: { "x-amz-target": `Any.${operation}` },
  body: JSON.stringify(input),
  reply: JSON.stringify(output),
  status,
});
const form = (service: string, body: string, reply: string) => ({ service, body, reply });
const stop = (input: object, output = {}, status = 200) => json("sagemaker", "StopTrainingJob", input, output, status);
const job = { TrainingJobName: "job" };
const events = (event: object) => json("logs", "GetLogEvents", { logStreamName: "s" }, { events: [event] });

test.for<[string, Partial<Exchange>]>([
  ["request.TrainingJobName is required", stop({})],
  ["request.TrainingJobName does not match", stop({ TrainingJobName: "a_b" })],
  ["request.TrainingJobName is over its maximum, 63", stop({ TrainingJobName: "a".repeat(64) })],
  ["request.Force is not in the model", stop({ ...job, Force: true })],
  [
    "request.SortBy is none of the values",
    json("sagemaker", "ListTrainingJobs", { SortBy: "Age" }, { TrainingJobSummaries: [] }),
  ],
  [
    "reply.Tags[].Key does not match",
    json(
      "sagemaker",
      "ListTags",
      { ResourceArn: "arn:aws:sagemaker:r:123456789012:j" },
      { Tags: [{ Key: "a!", Value: "é" }] },
    ),
  ],
  ["reply.events[].message is under its minimum, 1", events({ message: "" })],
  ["reply.events[].timestamp is not of type long", events({ timestamp: 1.5 })],
  ["cannot answer NoSuchJob", stop(job, { __type: "NoSuchJob" }, 400)],
  ["ResourceNotFound.message is not in the model", stop(job, { __type: "ResourceNotFound", message: "gone" }, 400)],
  [
    "request.DurationSeconds is under its minimum, 900",
    form("sts", "Action=AssumeRole&RoleArn=arn:aws:iam::123456789012:role/r&RoleSessionName=me&DurationSeconds=1", ""),
  ],
  [
    "request.ActionNames[] is under its minimum, 3",
    form(
      "iam",
      "Action=SimulatePrincipalPolicy&PolicySourceArn=arn:aws:iam::123456789012:role/r&ActionNames.member.1=a",
      "",
    ),
  ],
  [
    "reply.Role is required",
    form("iam", "Action=GetRole&RoleName=r", "<GetRoleResponse><GetRoleResult/></GetRoleResponse>"),
  ],
  [
    "PutObject request.StorageClass is none of",
    { service: "s3", method: "PUT", url: "/b/k", headers: { "x-amz-storage-class": "COLD" } },
  ],
  [
    "DeleteObjects request.Delete.Objects[].Key is required",
    { service: "s3", url: "/b?delete", body: "<Delete><Object/></Delete>" },
  ],
])("the check finds that %s", ([departure, exchange], { check }) => {
  expect(check(exchange)).toEqual([expect.stringContaining(departure)]);
});

test("a bad request that was refused is no departure", ({ check }) => {
  expect(check(stop({}, { __type: "ValidationException" }, 400))).toEqual([]);
});

const SENDS_A_BAD_REQUEST = `
  import { ListTrainingJobsCommand } from "@aws-sdk/client-sagemaker";
  import { test } from "spotcheck/vitest";
  test("passes", ({ session }) => session.clients.sagemaker.send(new ListTrainingJobsCommand({ WarmPoolStatusEquals: "Tepid" })));`;

test("a run whose tests pass still fails if the local cloud took a request that AWS would refuse", async ({
  project,
  machine,
}) => {
  const setup = JSON.stringify(join(CHECKOUT, "fixtures/traffic/global-setup.ts"));
  const alias = JSON.stringify({ "@aws-sdk": join(CHECKOUT, "node_modules/@aws-sdk") });
  const root = await project({
    "vitest.config.ts": `import { spotcheck } from "spotcheck/config";
      export default { plugins: [spotcheck()], test: { globalSetup: [${setup}], alias: ${alias} } };`,
    "bad.test.ts": SENDS_A_BAD_REQUEST,
  });
  // With these empty, the inner run records for itself alone.
  const { all, exitCode } = await runVitest(root, {
    SPOTCHECK_PYTHON: machine.python,
    NODE_OPTIONS: "",
    TRAFFIC_FOLDERS: "",
  });
  expect(all).toMatch(/1 passed.*ListTrainingJobs request.WarmPoolStatusEquals is none of the values/s);
  expect(exitCode).toBe(1);
});
