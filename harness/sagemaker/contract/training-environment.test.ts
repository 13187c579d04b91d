import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect } from "vitest";
import { toolPython } from "../../../scripts/tools.ts";
import { test } from "../../vitest/fixtures.ts";
import { readTrainingEnvironment } from "./training-environment.ts";
import { type ConfigFiles, treeAt, writeTree } from "./tree.ts";

const ASK_REAL_TOOLKIT = `
import importlib, json, os, sys
from sagemaker_training import environment
answers = []
for base in json.load(sys.stdin):
    os.environ["SAGEMAKER_BASE_DIR"] = base
    env = importlib.reload(environment).Environment()
    plain = {name: os.environ[name] for name in ("CURRENT_HOST", "SAGEMAKER_JOB_NAME", "SAGEMAKER_REGION")}
    answers.append({"args": env.to_cmd_args(), "variables": {**env.to_env_vars(), **plain}})
print(json.dumps(answers))`;

const AWKWARD =
  `1.0|1.10|-0|-0.0|1e-5|1E5|1e16|1e15|1e999|0.0001|123456789012345678901234567890|007|1.|.5|NaN|-Infinity|nan|True|null
  | 1 |[1,]|[,1]|{"a":1,}|{"2":1,"1":[{"9":null,"0":1.0}]}|{"a":1,"a":2}|{}|[]||"|"a\tb"|"\\ud83d"|["it's","say \\"x\\"","both '\\""]
  |["\\u007f\\u00a0\\u200b\\n\\\\"]|1 2|{1:2}|truefalse|{"\\uffff":1,"\\ud83d\\ude80":2}`.split(/\n? *\|/);

const unicode = fc.string({ unit: fc.constantFrom(..."aAbZ_-. 09ßéλ日🚀'\"\\\uffff"), maxLength: 6 });
const value = fc.oneof(
  fc.constantFrom(...AWKWARD),
  unicode,
  fc.double().map(String),
  fc.jsonValue({ stringUnit: fc.constantFrom(..."ab'\"\\\né🚀\u0001 ") }).map((json) => JSON.stringify(json)),
);
const flags = fc.dictionary(
  fc.constantFrom(
    "sagemaker_mpi_enabled",
    "sagemaker_torch_distributed_enabled",
    "sagemaker_other",
    "_tuning_objective_metric",
    "sagemaker_container_log_level",
  ),
  fc.constantFrom("true", "false", '"false"', "0", "[]", "null", "10"),
);
const known = fc.record(
  {
    sagemaker_program: fc.constantFrom('"train.py"', "run.sh", '"a/b.py"'),
    sagemaker_job_name: fc.constant('"job"'),
    sagemaker_region: fc.constant('"eu-west-1"'),
    sagemaker_submit_directory: fc.constant('"s3://bucket/code.tar.gz"'),
    sagemaker_distribution_instance_groups: fc.constantFrom('["g0"]', '["g1"]', "[]"),
  },
  { requiredKeys: [] },
);

const configFiles = fc
  .tuple(
    fc.dictionary(unicode, value),
    flags,
    known,
    fc.array(fc.integer({ min: 1, max: 6 }), { maxLength: 3 }),
    fc.nat(),
    fc.subarray(["train", "val-set", "Test.1"]),
  )
  .map(([own, flagged, named, sizes, pick, channels]): ConfigFiles => {
    let count = 0;
    const groups = sizes.map((size, index) => ({
      instance_group_name: `g${index}`,
      instance_type: `ml.c${index}.large`,
      hosts: Array.from({ length: size }, () => `algo-${++count}`),
    }));
    const group = groups[pick % groups.length];
    const grouped = group && {
      current_group_name: group.instance_group_name,
      current_instance_type: group.instance_type,
      instance_groups: groups,
    };
    const hosts = group ? groups.flatMap((each) => each.hosts).sort() : ["algo-1", "algo-2"];
    return {
      hyperparameters: { ...own, ...flagged, ...named },
      resourceconfig: {
        current_host: group?.hosts[pick % group.hosts.length] ?? "algo-2",
        hosts,
        ...grouped,
        ...(pick % 3 === 0 && { topology: null }),
      },
      inputdataconfig: Object.fromEntries(
        channels.map((name) => [
          name,
          { TrainingInputMode: "File", S3DistributionType: "FullyReplicated", RecordWrapperType: "None" },
        ]),
      ),
    };
  });

test("arguments and variables equal the real toolkit's on generated inputs", async ({ scratch }) => {
  const cases = fc.sample(configFiles, { seed: 1, numRuns: 200 });
  cases.push({ ...(cases[0] as ConfigFiles), hyperparameters: Object.fromEntries(AWKWARD.entries()) });
  const trees = cases.map((_, index) => treeAt(join(scratch, String(index))));
  for (const [index, tree] of trees.entries()) await writeTree(tree, cases[index] as ConfigFiles);

  const python = await toolPython("real-toolkit");
  const env = {
    PATH: "/usr/bin:/bin",
    HOME: scratch,
    SAGEMAKER_BASE_DIR: scratch,
    TRAINING_JOB_NAME: "job",
    AWS_EC2_METADATA_DISABLED: "true",
  };
  const input = JSON.stringify(trees.map(({ base }) => base));
  const real = JSON.parse((await execa(python, ["-c", ASK_REAL_TOOLKIT], { env, extendEnv: false, input })).stdout);

  expect(real).toHaveLength(201);
  for (const [index, tree] of trees.entries()) {
    const { args, variables } = readTrainingEnvironment(tree, env, Number(real[index].variables.SM_NUM_GPUS));
    expect({ args, variables }).toEqual(real[index]);
  }
});
