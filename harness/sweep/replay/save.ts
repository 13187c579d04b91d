import { copyFile, mkdir } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Trace } from "../../history/trace.ts";
import type { Kill } from "../../judge/evidence.ts";
import type { Expectation } from "../../judge/expectation.ts";
import type { Suspect } from "../confirm/groups.ts";
import type { Killed } from "../outcome.ts";
import type { Recording } from "../record/record.ts";
import type { Trials } from "../restart/trials.ts";
import type { Rig } from "../run/rig.ts";
import { STATE_FOLDER, writeReplayFile } from "./replay-file.ts";

export interface Replayable {
  rig: Rig;
  recording: Recording;
  witness: Suspect;
  killed: Killed;
  trials: Trials;
  expectation: Expectation;
}

/** Keeps all that is needed to see a finding again: its state, and the histories that it was judged against. */
export async function saveReplay(
  folder: string,
  { rig, recording, witness, killed, trials, expectation }: Replayable,
): Promise<void> {
  await rig.medium.store.restore(witness.point.state, join(folder, STATE_FOLDER));
  await mkdir(join(folder, "histories"));
  const keep = async ({ path }: Trace) => {
    const name = `histories/${basename(path)}`;
    await copyFile(path, join(folder, name));
    return name;
  };
  const repeated = [...trials.values()].filter(({ length }) => length > 1);
  await writeReplayFile(
    folder,
    {
      version: 2,
      options: rig.options,
      root: rig.medium.root,
      referenceSeconds: recording.cold.seconds,
      terminal: recording.manner.terminal,
      killed,
      kill: killOf(witness),
      reference: await keep(expectation.reference),
      second: expectation.second && (await keep(expectation.second)),
      repeats: await Promise.all(repeated.map((runs) => Promise.all(runs.map(keep)))),
    },
    rig.secrets,
  );
}

/** A replay has no other restarts to stand beside, so what those showed is written into its kill. */
function killOf({ point, problem }: Suspect): Kill {
  const { previous: _previous, save: _save, ...kill } = point.kill;
  if (problem.kind === "lost-work") return { ...kill, floor: { step: problem.floor.step, by: problem.floor.by } };
  return problem.kind === "wrong-steps" && problem.how === "none" ? { ...kill, mayBeOver: false } : kill;
}
