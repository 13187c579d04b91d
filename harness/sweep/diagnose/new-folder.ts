// A batch script that names its folder anew each time it starts.
import { basename } from "node:path";
import { patternOf } from "../../base/names.ts";
import { sourceTextOf } from "../../base/source-text.ts";
import { deedsOf } from "../../history/slurm-deeds.ts";
import type { Trace } from "../../history/trace.ts";
import { isUnder } from "../media/listing.ts";
import { type State, sizeOf } from "../media/state.ts";
import { commandsIn, type Spot } from "./shell-script.ts";

export interface NewFolder {
  is: "new folder";
  /** Where the killed run saved, and where the restart does. */
  old: string;
  fresh: string;
  /** What the new name was seen to come from, and where the script has that. */
  from?: "the date" | "the job's id" | "the count of restarts";
  spot?: Spot & { file: string };
  keepsId: boolean;
}

const FIRST_ID = 1000;
const PRINTS_OR_ASKS = ["echo", "printf", "scontrol", "squeue", "sbatch", "scancel", "trap"];

export function newFolderOf(state: State, { inside, slurm, read = [] }: Trace): NewFolder | undefined {
  const [job] = deedsOf(slurm, "accepted");
  const saved = [...state.keys()].filter((path) => sizeOf(state.get(path)) > 0);
  const [[old, fresh] = []] = [...inside.saves.keys()].flatMap((written) =>
    saved.flatMap((path) => {
      const folders = partedFolders(path, written);
      return folders && !state.has(folders[1]) && !read.some((each) => isUnder(each, folders[0])) ? [folders] : [];
    }),
  );
  if (!job || !old || !fresh) return undefined;

  const script = (job.script && sourceTextOf(job.script)) || "";
  const keepsId = job.id === FIRST_ID;
  const date = deedsOf(slurm, "read the date").find(({ printed }) =>
    printed.split(/[/ ]/).some((part) => part && basename(fresh).includes(part)),
  );
  const hasChanged = (was: number, is: number) =>
    fresh.includes(String(is)) && fresh.replace(String(is), String(was)) === old;
  const from = date
    ? "the date"
    : !keepsId && hasChanged(FIRST_ID, job.id)
      ? "the job's id"
      : // A logger's next free number also goes from 0 to 1.
        hasChanged(job.restarts - 1, job.restarts) && script.includes("SLURM_RESTART_COUNT")
        ? "the count of restarts"
        : undefined;
  const patterns = {
    "the date": /\$\(\s*date\b[^)]*\)|`\s*date\b[^`]*`/g,
    "the job's id": /\$\{SLURM_(ARRAY_)?JOB_?ID[^}]*\}|\$SLURM_(ARRAY_)?JOB_?ID/g,
    "the count of restarts": /\$\{SLURM_RESTART_COUNT[^}]*\}|\$SLURM_RESTART_COUNT/g,
  };
  const commands = commandsIn(script);
  const words = commands.flatMap(({ meaning: [name = ""], words }) => (PRINTS_OR_ASKS.includes(name) ? [] : words));
  const spots = words.flatMap(({ line, text: word }) => {
    const [text] = [...(from ? (word.match(patterns[from]) ?? []) : [])].filter((each) =>
      (date?.words ?? []).every((given) => each.includes(given)),
    );
    // The id also names ports and logs. The rest of the right word is in the folder's name.
    const literals = word.replace(/^[\w-]+=|\$\(.*\)|`.*`|\$\{[^}]*\}|\$\w+/g, "/").match(/[a-z]{2,}/gi) ?? [];
    return text && !word.includes("$((")
      ? { line, text, misses: literals.filter((each) => !fresh.includes(each)).length }
      : [];
  });
  const [best] = spots.sort((a, b) => a.misses - b.misses);
  const spot = best && job.script ? { file: job.script, line: best.line, text: best.text } : undefined;
  return { is: "new folder", old, fresh, from, spot, keepsId };
}

/** The two folders in which paths of one kind of file part ways. */
function partedFolders(one: string, other: string): [string, string] | undefined {
  const [ours, theirs] = [one.split("/"), other.split("/")];
  const depth = ours.findIndex((name, index) => name !== theirs[index]);
  const isAlike = ours.length === theirs.length && patternOf(basename(one)) === patternOf(basename(other));
  if (!isAlike || depth < 0 || depth === ours.length - 1) return undefined;
  return [ours.slice(0, depth + 1).join("/"), theirs.slice(0, depth + 1).join("/")];
}
