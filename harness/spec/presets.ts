import { type Needs, needsSchema } from "./schema.ts";

const onCluster = (hint: string, ...fallback: unknown[]) => ({ hint, fallback, skipOnSlurm: true });

export const PRESETS: Record<string, Needs> = {
  aws: needsSchema.parse({ aws: true }),
  wandb: needsSchema.parse({ wandb: true }),
  poprun: needsSchema.parse({
    requires: {
      HOSTS: onCluster("The names or addresses of the machines to run on, with commas between"),
      TCP_IF_INCLUDE: onCluster("The network interface or subnet over which the hosts talk, such as 10.1.0.0/16"),
      VIPU_ALLOCATION_ID: onCluster("The V-IPU allocation; `vipu list allocations` shows them"),
      IPUOF_VIPU_API_PARTITION_ID: onCluster("The V-IPU partition; `vipu list partitions` shows them", "PARTITION"),
      VIPU_CLI_API_HOST: onCluster("The host of the V-IPU server", "IPUOF_VIPU_API_HOST", {
        command: "vipu --server-version",
        match: String.raw`host:\s*(\S+):\d+`,
      }),
      POPLAR_SDK_ENABLED: { hint: "Source the Poplar SDK's enable script" },
      VIRTUAL_ENV: { hint: "Activate the virtual environment that has the SDK's wheels" },
    },
  }),
};

/** A job's own needs, on top of its presets'. */
export function withPresets(own: Needs, presets: Needs[]): Needs {
  const all = [...presets, own];
  return {
    requires: Object.assign({}, ...all.map(({ requires }) => requires)),
    programs: [...new Set(all.flatMap(({ programs }) => programs))],
    virtualEnv: all.some(({ virtualEnv }) => virtualEnv),
    aws: all.some(({ aws }) => aws),
    wandb: all.some(({ wandb }) => wandb) ? { private: all.some(({ wandb }) => wandb?.private) } : undefined,
  };
}
