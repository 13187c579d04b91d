// What to do about each cause that lies in how files are written, found and deleted.
import { listed } from "../../base/wording.ts";
import type { Cause } from "../../sweep/diagnose/cause.ts";
import { loopsAtJoin } from "../../sweep/diagnose/loops.ts";
import { statementOf } from "../../sweep/diagnose/notes.ts";
import {
  deleterOf,
  librariesOf,
  listerOf,
  readerOf,
  renamerOf,
  type Scene,
  writerOf,
} from "../../sweep/diagnose/scene.ts";
import { describeLine } from "../words/losses.ts";
import { addBefore, change, type Edit, moduleIn, say } from "./edits.ts";
import { pathSpelledAt, ranksOfAccelerate, renameFolderIntoPlace, renameIntoPlace } from "./publish.ts";
import { moveBefore, trustingEdits } from "./save-and-load.ts";
import { fixOfNewFolder, fixOfWarning } from "./warning.ts";

const SET_A_FLAG = "Have the handler only set a flag, and save after the next update.";

export function fixOfCause(cause: Cause, scene: Scene): Edit[] {
  switch (cause.is) {
    case "unfinished file":
      return (cause.path.includes("/") && renameFolderIntoPlace(scene, cause.path)) || publish(cause.path, scene);
    case "unfinished save":
      return (
        renameFolderIntoPlace(scene, cause.missing ?? "") ??
        say(
          "Mark a checkpoint as finished once all of its files are written, and resume from the newest that has the mark.",
        )
      );
    case "pointer first": {
      const [pointer, data] = [cause.pointer, cause.missing].map((path) => writerOf(scene, path)?.site);
      const steps = [data, renamerOf(scene, cause.missing)?.site ?? data].map(
        (site) => pointer && moveBefore(site, pointer),
      );
      const last = steps.every(Boolean) ? steps.flatMap((each) => each ?? []) : undefined;
      return last ?? say(`Write ${cause.pointer} last, once ${cause.missing} is in place.`);
    }
    case "left over":
      return clearTheWay(scene) ?? say(`Remove ${cause.path}, if it is there, before it is made again.`);
    case "two saves":
      return say(
        `Put what ${cause.fresh} and ${cause.old} hold into one file, or both into a folder of their own, and publish that with one rename.`,
      );
    case "old save gone":
      return cause.isDeleted
        ? say(
            `Delete the old save, at ${describeLine(deleterOf(scene, cause.path)?.site, scene)}, only once the new one is in place.`,
          )
        : publish(cause.path, scene);
    case "newest save deleted":
      return say(
        `Leave the newest save out of those that ${describeLine(deleterOf(scene, cause.path)?.site, scene)} deletes.`,
      );
    case "half deleted":
      return (
        renameBeforeDeleting(cause.path, scene) ??
        say("Rename a checkpoint to a name that no restart looks for, and delete it then.")
      );
    case "old save forgotten":
      return say("At a resume, list the checkpoints that are there, and give those to what deletes the old ones.");
    case "older save read":
      return (
        sortByNumber(cause, scene) ??
        say(
          `Have ${describeLine((listerOf(scene) ?? readerOf(scene, cause.read))?.site, scene)} choose the save with the highest step.`,
        )
      );
    case "numbered again":
      return say(
        `Name each save by its step, at ${describeLine(writerOf(scene, cause.path)?.site, scene)}, or restore the count that numbers them.`,
      );
    case "file outside":
      return say(`Save ${cause.path} in the checkpoint folder, with the rest.`);
    case "partly synced":
      return say("Check that a checkpoint is complete before loading it, and keep an older one to fall back on.");
    case "reads nothing":
      return say(
        `Have the program load ${cause.written[0] ?? "its save"} when it starts. If it needs a flag for that, give the command with --resume.`,
      );
    case "position not restored":
      return say("Save the step or epoch with the rest, and begin the loop after it.");
    case "full count again":
      return (
        endAtTotal(scene) ?? say("End the loop at the total number of steps, and not at that many more than were done.")
      );
    case "no save on the signal":
      return say(
        scene.savers.some(({ handlers }) => handlers.has(cause.signal))
          ? "The program has a handler. Check that it leads to a save, and that any launcher or shell passes the signal on. SageMaker's toolkit does not."
          : `Handle ${cause.signal} by setting a flag, and save after the next update. Any launcher or shell must pass it on, which SageMaker's toolkit does not.`,
      );
    case "signal in a save":
    case "signal in a step":
    case "unlike other saves":
      return say(SET_A_FLAG);
    case "ranks stop apart":
      return say("Have the ranks agree on the flag, as with an all-reduce, before any of them saves.");
    case "pointer of the handler":
      return say("Have every save update what says which checkpoint is the latest.");
    case "own save refused":
      return (
        trustingEdits(statementOf(scene.restarts.find(({ exception }) => exception)?.exception)) ??
        say("Save only tensors and plain values, or load with weights_only=False if you trust the checkpoint.")
      );
    case "lost warning":
      return fixOfWarning(cause);
    case "new folder":
      return fixOfNewFolder(cause);
    case "goes on after a failed write":
      return say(
        "Let a failed write end the save. Rename a file into place, and delete older saves, only once it has been written and closed without an error.",
      );
    case "no fall-back":
      return say(
        cause.does === "trains on"
          ? "Check that a save is whole before using it, as by a digest of each file. If it is not, try the next older one."
          : "Try the saves from the newest to the oldest, and go on from the first that loads in full. Start over only if there are none at all.",
      );
    case "a save without a rank":
      return say(
        "Have the ranks meet at a barrier once each has written its part, and mark the save as finished only after that. Resume from the newest that has the mark.",
      );
    case "waits for a dead rank":
      return say(
        "Give that wait a time limit, or have the launcher end the job when one rank fails, as torchrun and srun --kill-on-bad-exit do.",
      );
    case "started anew without resuming":
      return say("Have the program resume from its newest save whenever there is one, with no flag.");
    case "overridden by the save":
      return say(
        `After loading, set ${listed(cause.keys, 4)} again from the command's own arguments, or leave ${cause.keys.length > 1 ? "them" : "it"} out of what is loaded.`,
      );
    case "refused by the mount":
    case "second resume":
    case "begins again":
      return [];
  }
}

/** A program that renames already gets a torn file by another way, such as a move between file systems. */
function publish(path: string, scene: Scene): Edit[] {
  if (renamerOf(scene, path))
    return say(`Close ${path} before it is renamed into place, and keep its temporary name in the same folder.`);
  const writer = writerOf(scene, path);
  // Accelerate's `save` is called on every rank, and writes on one.
  const isOfAccelerate = librariesOf(writer)[0]?.startsWith("accelerate");
  const accelerator = isOfAccelerate && statementOf(writer?.site)?.calls[0]?.function.replace(/\.\w+$/, "");
  const ranks = accelerator ? ranksOfAccelerate(accelerator) : undefined;
  const edits = !path.startsWith("s3://") && writer?.does === "write" && renameIntoPlace(writer, scene, ranks);
  return edits || say(`Write ${path} under a temporary name and rename it, or fall back to an older one.`);
}

function renameBeforeDeleting(path: string, scene: Scene): Edit[] | undefined {
  const deleter = deleterOf(scene, path);
  const spelled = deleter && pathSpelledAt(deleter);
  const changed = spelled?.replaceWith("doomed");
  if (!spelled || !changed) return undefined;
  const { statement, text } = spelled;
  const [os, shutil] = [moduleIn(scene, statement.file, "os"), moduleIn(scene, statement.file, "shutil")];
  const code = `doomed = ${os.name}.path.join(${os.name}.path.dirname(${text}), ".deleted")
${shutil.name}.rmtree(doomed, ignore_errors=True)
${os.name}.replace(${text}, doomed)`;
  return [...os.edits, ...shutil.edits, addBefore(statement, code), ...changed];
}

function endAtTotal({ joins }: Scene): Edit[] | undefined {
  const [loop] = joins.slice(0, 1).flatMap(loopsAtJoin);
  const [whole, start, total] = /range\(([\w.]+), *\1 *\+ *([\w.]+)\)/.exec(loop?.text ?? "") ?? [];
  return loop && whole ? change(loop, whole, `range(${start}, ${total})`) : undefined;
}

function clearTheWay(scene: Scene): Edit[] | undefined {
  const statement = statementOf(scene.restarts.find(({ exception }) => exception)?.exception);
  const call = statement?.calls.find((each) => /\b(rename|replace|mkdir|makedirs)$/.test(each.function));
  const [given] =
    call?.arguments.filter(({ keyword }) => !keyword).slice(/rename|replace/.test(call.function) ? -1 : 0) ?? [];
  const path = given?.text ?? call?.function.replace(/\.mkdir$/, "");
  if (!statement || !path) return undefined;
  const shutil = moduleIn(scene, statement.file, "shutil");
  return [...shutil.edits, addBefore(statement, `${shutil.name}.rmtree(${path}, ignore_errors=True)`)];
}

/** As text, 9 comes after 10. */
function sortByNumber({ read, unread }: { read: string; unread: string }, scene: Scene): Edit[] | undefined {
  const lister = statementOf(listerOf(scene)?.site);
  if (!lister || read < unread || /\bint\(/.test(lister.text)) return undefined;
  const near = scene.restarts
    .flatMap(({ statements }) => statements)
    .filter(({ file, scope, line }) => file === lister.file && scope === lister.scope && line >= lister.line);
  for (const statement of near.sort((a, b) => a.line - b.line)) {
    const [only, ...more] =
      statement.calls.find((call) => call.function === "sorted" || call.function === "max")?.arguments ?? [];
    if (!only || more.some(({ keyword }) => keyword !== "default" && keyword !== "reverse")) continue;
    const re = moduleIn(scene, statement.file, "re");
    const key = `key=lambda name: [int(digits) for digits in ${re.name}.findall(r"\\d+", str(name))]`;
    const changed = only.kind !== "GeneratorExp" && change(statement, only.text, `${only.text}, ${key}`);
    return changed ? [...re.edits, ...changed] : undefined;
  }
  return undefined;
}
