import { type CreateTrainingJobRequest, TrainingInstanceType } from "@aws-sdk/client-sagemaker";
import { nearest } from "../../base/nearest.ts";
import { listed } from "../../base/wording.ts";
import { parseEcrUri } from "../../model/ecr-uri.ts";
import { instanceTypesOf } from "./instance-types.ts";
import { argumentsOf } from "./training-environment.ts";

interface Request {
  HyperParameters?: CreateTrainingJobRequest["HyperParameters"];
  AlgorithmSpecification?: { TrainingImage?: string; TrainingImageConfig?: unknown };
  ResourceConfig?: Parameters<typeof instanceTypesOf>[0];
}

const KNOWN_TYPES: string[] = Object.values(TrainingInstanceType);
const READ_BY_A_SHELL = /^$|^[#~]|[\s"'`$\\;&|<>()*?]/;

/** What AWS would accept in this request, and then get wrong or fail on. */
export function requestWarnings({ HyperParameters = {}, ResourceConfig }: Request): string[] {
  // The values are left out, since any may be a secret.
  const mangled = argumentsOf(HyperParameters).flatMap(([key, value]) => (READ_BY_A_SHELL.test(value) ? key : []));
  const isPython = /\.py"?$/.test(HyperParameters.sagemaker_program ?? "");
  const shell = `In many images the training toolkit hands hyperparameters to a shell unquoted, which would split, change or drop the value of ${listed(mangled)}. Avoid spaces, quotes and empty values there, or read them from SM_HPS.`;
  const unknownTypes = [...new Set(instanceTypesOf(ResourceConfig))].filter((type) => !KNOWN_TYPES.includes(type));
  return [
    ...(isPython && mangled.length > 0 ? [shell] : []),
    ...unknownTypes.map(
      (type) => `The AWS SDK knows no training instance type ${type}. The nearest is ${nearest(type, KNOWN_TYPES)}.`,
    ),
  ];
}

interface Completed {
  AlgorithmSpecification?: { MetricDefinitions?: { Name?: string; Regex?: string }[] };
  FinalMetricDataList?: { MetricName?: string }[];
}

/** A metric with no value is simply missing from a job's description, and so from `run.metrics`. */
export function unmatchedMetrics({ AlgorithmSpecification, FinalMetricDataList = [] }: Completed): string[] {
  return (AlgorithmSpecification?.MetricDefinitions ?? [])
    .filter(({ Name }) => !FinalMetricDataList.some(({ MetricName }) => MetricName === Name))
    .map(
      ({ Name, Regex }) =>
        `The pattern of the metric ${Name} never matched, so that metric has no value: ${Regex}. Compare it with the job's output. Its first group must hold the number alone, as in loss=([0-9.e+-]+).`,
    );
}

/** Why AWS would not pull the image. A private registry in the job's VPC is the one other place that it can. */
export function imageProblem({ TrainingImage, TrainingImageConfig }: Request["AlgorithmSpecification"] = {}) {
  if (!TrainingImage || TrainingImageConfig || parseEcrUri(TrainingImage)) return undefined;
  return `SageMaker pulls images only from ECR, and ${TrainingImage} is not there. Push it to ECR and give that URI.`;
}
