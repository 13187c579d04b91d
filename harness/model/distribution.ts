import { z } from "zod";
import type { Json } from "../base/json.ts";

export type DistributionType = "torch_distributed" | "pytorchddp" | "smdistributed" | "mpi";

/** How a job's processes are started. */
export interface Distribution {
  /** `torch_distributed` uses torchrun, and the others use mpirun. `smdistributed` is its data parallel library. */
  type: DistributionType;
  /** By default one for each GPU, or one. */
  processesPerHost?: number;
  /** More options for mpirun, as on its command line. */
  customMpiOptions?: string;
  /** The groups that run under MPI. The others run the script plainly. */
  instanceGroups?: string[];
}

/**
 * The `distribution` of the SageMaker Python SDK, as it is written there.
 * @example { smdistributed: { dataparallel: { enabled: true } } }
 */
export interface SdkDistribution {
  /** Starts the program with torchrun. */
  torch_distributed?: { enabled: boolean };
  /** The same as `smdistributed.dataparallel`. */
  pytorchddp?: { enabled: boolean; custom_mpi_options?: string };
  /** Starts the program with mpirun. */
  mpi?: { enabled: boolean; processes_per_host?: number; custom_mpi_options?: string };
  /** SageMaker's own libraries. The model parallel one needs `torch_distributed` or `mpi` beside it. */
  smdistributed?: {
    dataparallel?: { enabled: boolean; custom_mpi_options?: string };
    modelparallel?: { enabled: boolean; parameters?: Record<string, Json> };
  };
  /** The names of the groups that run under MPI. */
  instance_groups?: string[];
}

/** The SDK's form, to which all the others are brought. The toolkit takes a number of processes under any runner. */
export type Runners = Omit<SdkDistribution, "pytorchddp"> & { processesPerHost?: number };

const type = z.enum(["torch_distributed", "pytorchddp", "smdistributed", "mpi"]);
const processes = z.int().positive().optional();
const groups = z.array(z.string().min(1)).min(1).optional();
const switched = z.strictObject({ enabled: z.boolean() });
const underMpi = switched.extend({ custom_mpi_options: z.string().optional() });

const ownForm = z.strictObject({
  type,
  processesPerHost: processes,
  customMpiOptions: z.string().optional(),
  instanceGroups: groups,
});

const sdkForm = z.strictObject({
  type: z.undefined().optional(),
  torch_distributed: switched.optional(),
  pytorchddp: underMpi.optional(),
  mpi: underMpi.extend({ processes_per_host: processes }).optional(),
  smdistributed: z
    .strictObject({
      dataparallel: underMpi.optional(),
      modelparallel: switched.extend({ parameters: z.record(z.string(), z.json()).optional() }).optional(),
    })
    .optional(),
  instance_groups: groups,
});

export const distributionSchema = z
  .preprocess(
    (given: DistributionType | Distribution | SdkDistribution) => (typeof given === "string" ? { type: given } : given),
    z.discriminatedUnion(
      "type",
      [ownForm, sdkForm],
      `expected one of ${type.options.join(", ")}, or the Python SDK's form`,
    ),
  )
  .transform((given): Runners => (given.type ? fromOwnForm(given) : fromSdkForm(given)))
  .refine(
    ({ smdistributed, torch_distributed, mpi }) =>
      !smdistributed?.modelparallel?.enabled || torch_distributed?.enabled || mpi?.enabled,
    "smdistributed.modelparallel needs torch_distributed or mpi to be enabled too",
  );

function fromOwnForm({ type, processesPerHost, customMpiOptions, instanceGroups }: Distribution): Runners {
  const runner = { enabled: true, custom_mpi_options: customMpiOptions };
  const runners =
    type === "torch_distributed" || type === "mpi" ? { [type]: runner } : { smdistributed: { dataparallel: runner } };
  return { ...runners, processesPerHost, instance_groups: instanceGroups };
}

function fromSdkForm({ pytorchddp, ...given }: SdkDistribution): Runners {
  return {
    ...given,
    ...(pytorchddp && { smdistributed: { dataparallel: pytorchddp, ...given.smdistributed } }),
    processesPerHost: given.mpi?.processes_per_host,
  };
}
