import { expect, test } from "vitest";
import { type EstimatorOptions, trainingJobSchema } from "../../model/training-job.ts";
import { uniqueJobName } from "./job-names.ts";
import { trainingRequest } from "./training-request.ts";

const launch = {
  name: "job",
  region: "us-west-2",
  image: "image",
  roleArn: "role",
  instanceType: "ml.g5.xlarge",
  inputs: {},
  outputUri: "s3://b/",
  code: { uri: "s3://b/code", program: "t.py" },
};
const parametersOf = (options: Partial<EstimatorOptions>) =>
  trainingRequest(trainingJobSchema.parse({ entryPoint: "t.py", ...options }), launch).HyperParameters;
const always = {
  sagemaker_submit_directory: '"s3://b/code"',
  sagemaker_program: '"t.py"',
  sagemaker_container_log_level: "20",
  sagemaker_job_name: '"job"',
  sagemaker_region: '"us-west-2"',
};
const typed = { sagemaker_instance_type: '"ml.g5.xlarge"' };
const dataParallel = {
  sagemaker_distributed_dataparallel_enabled: "true",
  sagemaker_distributed_dataparallel_custom_mpi_options: '""',
  ...typed,
};
const instanceGroups = [{ name: "g", instanceType: "ml.g5.xlarge", instanceCount: 1 }];

test.for<[Partial<EstimatorOptions>, object]>([
  [{ hyperparameters: { name: "run one", amp: true } }, { name: '"run one"', amp: "true" }],
  [{ distribution: "torch_distributed" }, { sagemaker_torch_distributed_enabled: "true", ...typed }],
  [{ distribution: "pytorchddp" }, dataParallel],
  [{ distribution: "smdistributed" }, dataParallel],
  [{ distribution: { pytorchddp: { enabled: true } } }, dataParallel],
  [
    { distribution: { smdistributed: { dataparallel: { enabled: true, custom_mpi_options: "-x A" } } } },
    { ...dataParallel, sagemaker_distributed_dataparallel_custom_mpi_options: '"-x A"' },
  ],
  [{ distribution: { smdistributed: { dataparallel: { enabled: false } } } }, {}],
  [
    {
      distribution: {
        torch_distributed: { enabled: true },
        smdistributed: { modelparallel: { enabled: true, parameters: { tensor_parallel_degree: 2 } } },
      },
    },
    { sagemaker_torch_distributed_enabled: "true", mp_parameters: '{"tensor_parallel_degree":2}', ...typed },
  ],
  [
    { instanceGroups, distribution: { type: "torch_distributed", instanceGroups: ["g"] } },
    { sagemaker_torch_distributed_enabled: "true" },
  ],
  [
    { instanceGroups, distribution: { type: "mpi", instanceGroups: ["g"], processesPerHost: 4 } },
    {
      sagemaker_mpi_enabled: "true",
      sagemaker_mpi_custom_mpi_options: '""',
      sagemaker_mpi_num_of_processes_per_host: "4",
      sagemaker_distribution_instance_groups: '["g"]',
    },
  ],
])("%j is sent as the Python SDK sends it", ([options, expected]) => {
  expect(parametersOf(options)).toEqual({ ...always, ...expected });
});

test.for(["my_model.v2", "-".repeat(9), "日本語", "a-".repeat(60)])("a job name made from %s is valid", (base) => {
  expect(uniqueJobName(base)).toMatch(/^(?=.{1,63}$)[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$/);
});

const S3OutputPath = launch.outputUri;
const off = { DisableProfiler: true };

test.for<[EstimatorOptions["request"], object | undefined, object]>([
  [{}, undefined, off],
  [{ ProfilerConfig: off }, undefined, off],
  [{ DebugHookConfig: { LocalPath: "/t" } }, { S3OutputPath, LocalPath: "/t" }, off],
  [{ ProfilerConfig: {} }, undefined, { S3OutputPath, DisableProfiler: false }],
])("the request fields %j give the hook %j and the profiler %j", ([fields, hook, profiler]) => {
  const request = trainingRequest(trainingJobSchema.parse({ entryPoint: "t.py", request: fields }), launch);
  expect([request.DebugHookConfig, request.ProfilerConfig]).toEqual([hook, profiler]);
});

test("the model parallel library alone would start no ranks", () => {
  const distribution = { smdistributed: { modelparallel: { enabled: true } } };
  expect(() => parametersOf({ distribution })).toThrow("needs torch_distributed or mpi");
});

test.for<[unknown, string]>([
  ["torchrun", "expected one of torch_distributed, pytorchddp, smdistributed, mpi, or the Python SDK's form"],
  [{ type: "mpi", processesPerHost: 0 }, "Too small"],
  [{ smdistributed: { dataparallel: {} } }, "expected boolean"],
])("the distribution %j is refused for its own fault alone", ([distribution, problem]) => {
  const { error } = trainingJobSchema.safeParse({ entryPoint: "t.py", distribution });
  expect(error?.issues.map(({ message }) => message)).toEqual([expect.stringContaining(problem)]);
});
