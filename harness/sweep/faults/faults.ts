import { InputError } from "../../base/errors.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { damagedSave } from "./damaged-save.ts";
import { diskFull } from "./disk-full.ts";
import type { Fault } from "./fault.ts";
import { kill, killInSave } from "./kill.ts";
import { laggingSync } from "./lagging-sync.ts";
import { rankDies } from "./rank-dies.ts";
import { secondKill } from "./second-kill.ts";
import { signal } from "./signal.ts";

/** What `--faults` chooses among, in the order in which they are planned. */
const FAULTS: Record<string, Fault> = {
  kill,
  "kill-in-save": killInSave,
  "second-kill": secondKill,
  signal,
  "disk-full": diskFull,
  "damaged-save": damagedSave,
  "rank-dies": rankDies,
};

/** The faults to try, and the names of the others. */
export function faultsOf(options: Pick<SweepOptions, "faults" | "s3Lag" | "requireLastSave">) {
  const names = Object.keys(FAULTS);
  const unknown = options.faults.find((name) => name !== "all" && !names.includes(name));
  if (unknown) throw new InputError(`--faults has no fault called "${unknown}". It takes ${names.join(", ")} or all.`);
  const isChosen = (name: string) => name === "kill" || options.faults.includes(name) || options.faults.includes("all");
  const leftOut = names.filter((name) => !isChosen(name));
  if (options.requireLastSave && leftOut.includes("signal"))
    throw new InputError("--require-last-save needs the signal, which --faults leaves out. Add signal to that list.");
  const faults = Object.entries(FAULTS).flatMap(([name, fault]) => (leftOut.includes(name) ? [] : { ...fault, name }));
  // It is a property of the storage, so that `all` does not hold a program on a local disk to it.
  if (options.s3Lag) faults.splice(faults[1]?.name === "kill-in-save" ? 2 : 1, 0, { ...laggingSync, name: "s3-lag" });
  return { faults, leftOut };
}
