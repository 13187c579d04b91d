import { copyFile, mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import { maskDeep } from "../../base/secrets.ts";
import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../../judge/case.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Suspect } from "../confirm/groups.ts";
import { restartLaunchOf } from "../options.ts";
import type { Killed } from "../outcome.ts";
import type { RecordedProgram } from "../record/record.ts";
import { repeatsIn, type Trials } from "../restart/trials.ts";
import type { Rig } from "../run/rig.ts";
import { type ReplayVersion2, writeReplayFile } from "./replay-file.ts";
import { asBytes, inJson, SecretSlots } from "./secret-slots.ts";
import { storeState } from "./stored-state.ts";

export interface Replayable {
  witness: Suspect;
  killed: Killed;
  trials: Trials;
  expectation: Expectation;
}

/** Keeps all that is needed to see a finding again: its state, and the histories that it was judged against. Returns the variables that it needs. */
export async function saveReplay(sweep: Rig & { recording: RecordedProgram }, folder: string, finding: Replayable) {
  const { options, places, secrets, store, recording } = sweep;
  const { witness, killed, trials, expectation } = finding;
  const { terminal, elsewhere, setUp, unprobed, ranks, isChanged, comeback } = restartLaunchOf(
    recording.launch,
    options,
  );
  const slots = new SecretSlots(secrets);
  // First, so that the command's secrets have the first numbers.
  slots.conceal(JSON.stringify(options), inJson);
  const state = await storeState(folder, witness.point.state, store, (bytes) => slots.conceal(bytes, asBytes));
  await mkdir(join(folder, "histories"));
  const keep = async ({ path }: Trace) => {
    const name = `histories/${basename(path)}`;
    await copyFile(path, join(folder, name));
    return name;
  };
  // A replay runs on this machine, so it is judged against the run that was made here.
  const isLocal = options.on === "local";
  const reference = isLocal ? expectation.reference : recording.trace;
  const second = isLocal ? expectation.second : undefined;
  const { origin } = witness.point;
  const file: ReplayVersion2 = {
    version: 2,
    options,
    root: places.root,
    referenceSeconds: recording.coldSeconds,
    manner: { terminal, elsewhere, setUp, unprobed, ranks, isChanged, comeback: witness.point.comeback ?? comeback },
    strike: witness.point.strike,
    needsRealFolder: places.protection.by === "a copy" && places.protection.setAside !== undefined,
    state,
    killed: maskDeep(killed, secrets),
    kill: killOf(witness),
    reference: await keep(reference),
    origin: origin && { history: await keep(origin), wasKilled: origin.wasKilled },
    second: second && (await keep(second)),
    resized: expectation.resized && (await keep(expectation.resized)),
    beforeChange: expectation.beforeChange && (await keep(expectation.beforeChange)),
    repeats: await Promise.all(repeatsIn(trials).map((runs) => Promise.all(runs.map(keep)))),
  };
  await writeReplayFile(folder, file, slots);
  return slots.variables;
}

/** A replay has no other restarts to stand beside, so what those showed is written into its kill. */
function killOf({ point, problem }: Suspect): Kill {
  const { previous: _previous, savedBytes: _savedBytes, save, ...kill } = point.kill;
  if (problem.kind === "diverged" && problem.subject === "kept") return { ...kill, save };
  if (problem.kind === "lost-work") return { ...kill, floor: { step: problem.floor.step, by: problem.floor.by } };
  return problem.kind === "wrong-steps" && problem.how === "none" ? { ...kill, mayBeOver: false } : kill;
}
