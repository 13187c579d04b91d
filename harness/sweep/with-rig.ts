import { maskError } from "../base/secrets.ts";
import type { Kept } from "../hosts/set-aside.ts";
import type { SweepOptions } from "../model/verify-options.ts";
import type { Observer } from "./outcome.ts";
import { NeedsRealFolder } from "./record/failure.ts";
import { openRig, type Rig, type RigPlaces } from "./run/rig.ts";

/** Does the work with a rig, having first said what that cannot protect. Whatever happens, it says what was kept. */
export async function withRig<Result>(
  options: SweepOptions,
  places: RigPlaces,
  observer: Observer,
  work: (rig: Rig) => Promise<Result>,
): Promise<{ result: Result; kept: Kept[] }> {
  const rig = await openRig(options, places, observer.signal);
  const { protection } = rig.medium;
  if (protection.by !== "layers") observer.tell({ is: "unprotected", protection });
  let result: Result;
  try {
    result = await work(rig);
  } catch (error) {
    for (const kept of await rig.close()) observer.tell({ is: "kept", kept });
    if (!(error instanceof NeedsRealFolder)) throw maskError(error, rig.secrets);
    return withRig(options, { ...places, needsRealFolder: true }, observer, work);
  }
  return { result, kept: await rig.close() };
}
