import { expect, test } from "vitest";
import { type EstimatorOptions, trainingJobSchema } from "../../model/training-job.ts";
import { uniqueJobName } from "./job-names.ts";
import { type Launch, trainingRequest } from "./training-request.ts";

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
const instanceGroups = [{ name: "g", instanceType: "ml.g5.xlarge", instanceCount: 1 }];

test.for<[Partial<EstimatorOptions>, object]>([
  [{ hyperparameters: { name: "run one", amp: true } }, { name: '"run one"', amp: "true" }],
  [{ distribution: "torch_distributed" }, { sagemaker_torch_distributed_enabled: "true", ...typed }],
  [
    { distribution: "pytorchddp" },
    {
      sagemaker_distributed_dataparallel_enabled: "true",
      sagemaker_distributed_dataparallel_custom_mpi_options: '""',
      ...typed,
    },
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

test.for<[Partial<EstimatorOptions>, Partial<Launch>, boolean, boolean]>([
  [{}, { checkpointUri: "s3://b/c" }, true, true],
  [{ instanceCount: 2 }, {}, true, true],
  [{ instanceCount: 2 }, { checkpointUri: "s3://b/c" }, false, true],
  [{ distribution: "mpi" }, { checkpointUri: "s3://b/c" }, false, true],
  [{}, { region: "eu-south-2" }, false, false],
])("%j with %j asks for the debugger (%s) and the profiler (%s)", ([options, where, debugs, profiles]) => {
  const request = trainingRequest(trainingJobSchema.parse({ entryPoint: "t.py", ...options }), { ...launch, ...where });
  expect([Boolean(request.DebugHookConfig), !request.ProfilerConfig?.DisableProfiler]).toEqual([debugs, profiles]);
});
