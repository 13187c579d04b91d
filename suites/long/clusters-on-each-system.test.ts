// @module-tag long
// Schedulers and mounts, where a sweep has no privileges or no namespaces.

import { expect } from "spotcheck/vitest";
import { CLUSTER_TWINS, clusterProject } from "../../fixtures/clusters/twins.ts";
import { test } from "../../fixtures/systems/test.ts";

const FLAGS = {
  "slurm: no srun": "--faults signal",
  "kubernetes: a shell as process 1": "--faults signal --scheduler kubernetes --checkpoint-dir out",
  "mountpoint: a rename": "--faults kill --storage mountpoint",
};
const cases = (["as another user", "with no mounts"] as const).flatMap((system) =>
  Object.entries(FLAGS).map(([name, flags]) => ({ system, name, flags })),
);

test.for(cases)("$name is found $system", async ({ system, name, flags }, { folder, spotcheck }) => {
  const { broken, id, cause } = CLUSTER_TWINS.find((twins) => twins.name === name) ?? expect.unreachable();
  const { files, options } = clusterProject(broken);
  const args = ["verify", ...flags.split(" "), "--", ...options.command];
  const { all } = await spotcheck(args, { cwd: await folder(files), system });
  for (const words of [id, cause, "FAIL 1 finding"]) expect(all).toContain(words);
});
