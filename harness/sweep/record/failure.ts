import { basename } from "node:path";
import { LIMITS, ProgramFailedError } from "../../base/errors.ts";
import type { History } from "../../history/events.ts";
import { traceOf } from "../../history/trace.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { MARKERS_EXPLAINED, markerNamedIn } from "../../storage/upload-markers.ts";
import type { Protection } from "../media/folders/folders.ts";
import { isUnder } from "../media/listing.ts";
import { adviceOn, hostsWanted, needOf } from "../network.ts";
import type { Running } from "../run/order.ts";

/** The program goes to its fixed folder by its real path, so a copy of that will not do. */
export class NeedsRealFolder extends Error {}

/** Throws unless an undisturbed run succeeded, with the likeliest remedy. */
export function requireSuccess({ history, end }: { history: History; end?: RunEnd }, { options, places }: Running) {
  const refused = (end?.refused ?? []).filter((path) => !path.includes("__pycache__"));
  const { protection } = places;
  if (protection.by === "a copy" && options.checkpointDir && !protection.setAside) {
    const real = protection.folder + places.location.slice(places.workingFolder.length);
    if (refused.some((path) => isUnder(path, real))) throw new NeedsRealFolder();
  }
  const { code, tail, cutOff, unreached = [] } = traceOf(history, [], 1, []);
  if (code === 0) return;
  const lastLines = tail.slice(-15).join("\n");
  const marker = markerNamedIn(tail.join("\n")) ?? end?.markers?.[0];
  const failure = (what: string, remedy: string) => new ProgramFailedError(`${what}. ${remedy}\n${lastLines}`);
  const onMarker = `The program fails once its checkpoint folder holds ${marker} (exit code ${code})`;
  if (marker) throw failure(onMarker, `${MARKERS_EXPLAINED} --no-upload-markers leaves them out.`);
  const hosts = options.network === "all" ? [] : hostsWanted(unreached, tail);
  const onNetwork = hosts.length > 0 && adviceOn(needOf(hosts, options));
  if (cutOff && onNetwork) throw failure("The program waits for the network", onNetwork);
  const remedies = [
    LIMITS.find(({ words }) => words.test(lastLines))?.remedy,
    end?.refusedPrograms?.[0] && refusedProgram(end.refusedPrograms[0]),
    refused.length > 0 && refusedFile(refused, lastLines, protection),
    onNetwork,
  ].filter(Boolean);
  const remedy = remedies.join(" ") || remedyFor(lastLines);
  throw failure(`The program fails even when nothing disturbs it (exit code ${code})`, remedy);
}

const refusedProgram = (path: string) =>
  `It tried to start ${path}, which was refused, since no run may reach a scheduler. To sweep a batch script, make the command: sbatch SCRIPT. Call SLURM's commands by their names alone, which have stand-ins.`;

function refusedFile(refused: string[], output: string, protection: Protection): string {
  const path = refused.findLast((each) => output.includes(basename(each))) ?? refused.at(-1);
  if (protection.by === "layers")
    return `It tried to change ${path}, which was refused: no private layer can be put there. Have the program write somewhere else, such as under {checkpoint_dir}.`;
  const opening =
    protection.guards === "all" ? " --unprotected lets it change real files outside the working folder." : "";
  return `It tried to change ${path}, which was refused: this system gives no private mounts, and that file is not in the run's copy of the working folder. Have the program write under {checkpoint_dir} or --checkpoint-dir, or allow mounts, as with \`docker run --privileged\`.${opening}`;
}

function remedyFor(output: string): string {
  if (/cross-device link|EXDEV/i.test(output))
    return "It links or renames from one file system to another. {checkpoint_dir} is a file system of its own, so save within it, or leave the placeholder out and save under the working folder. A folder that was there before the sweep can be copied but not renamed.";
  return "It must start from an empty checkpoint folder. If it resumes only with a flag, put that in --resume.";
}
