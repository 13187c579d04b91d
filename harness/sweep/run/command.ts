import { basename } from "node:path";
import { quote } from "shlex";
import { secretsIn, secretsOfCommand, secretsOfDotenv } from "../../base/secrets.ts";
import { FOLDER_PLACEHOLDER, URI_PLACEHOLDER } from "../../model/placeholders.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import { CHECKPOINT_URI } from "../media/objects.ts";
import { holds, partOf, type State } from "../media/state.ts";
import { holdsAFile, latestIn } from "./latest.ts";
import type { LaunchOptions } from "./launch-options.ts";

const LATEST = /\{latest(?:_checkpoint|:([^}]+))\}/g;
const PATHS = new RegExp(`${LATEST.source}|\\${FOLDER_PLACEHOLDER}`, "g");

export const fillIn = (word: string, folder: string): string =>
  word.replaceAll(FOLDER_PLACEHOLDER, () => folder).replaceAll(URI_PLACEHOLDER, CHECKPOINT_URI);

/** The command that starts the program on this state. */
export function commandFor(options: SweepOptions, whole: State, folder: string, launch: LaunchOptions) {
  const { setUp = [], isChanged } = launch;
  const { command, resume } = isChanged ? { command: changedStartOf(options), resume: options.resumeAs } : options;
  const state = partOf(whole, (path) => holds(whole, path) && !setUp.includes(path));
  const latest = (glob?: string) => latestIn(state, options, folder, glob);
  const words =
    resume && canResume(resume, state, latest) && holdsNamedFiles(resume, command, state) ? resume : command;
  return words.map((word, index) => {
    const isScript = isShellScript(words, index);
    const spelled = (path: string, at: number) => (isScript ? quotedAfter(word.slice(0, at), path) : path);
    return word
      .replace(PATHS, (found, glob, at) =>
        spelled(found === FOLDER_PLACEHOLDER ? folder : (latest(glob) ?? folder), at),
      )
      .replaceAll(URI_PLACEHOLDER, CHECKPOINT_URI);
  });
}

/** The command of `--resume-as`, for a run with no checkpoint: without the words that only resume. */
export function changedStartOf({ command, resume = [], resumeAs = command }: SweepOptions): string[] {
  const pointsAtSave = (word = "") =>
    !command.includes(word) && (word.search(LATEST) >= 0 || /\{checkpoint_(dir|uri)\}\/./.test(word));
  const onlyResumes = (word: string, index: number) =>
    (word.startsWith("-") && !command.includes(word) && (resume.includes(word) || pointsAtSave(resumeAs[index + 1]))) ||
    (resume.includes(word) && !command.includes(word) && !command.includes(resumeAs[index - 1] ?? "")) ||
    pointsAtSave(word);
  return resumeAs.flatMap((word, index) => {
    if (isShellScript(resumeAs, index)) return word.replace(new RegExp(`( -\\S+)? \\S*${LATEST.source}\\S*`, "g"), "");
    return onlyResumes(word, index) ? [] : word;
  });
}

export const isShell = (program = ""): boolean => /^(ba|da|z|k|a)?sh$/.test(basename(program));

/** Whether the word at this index is what follows `sh -c`. */
export function isShellScript(words: readonly string[], index: number): boolean {
  const followsShell = words.slice(0, index).some((word) => isShell(word));
  return followsShell && /^-[a-z]*c[a-z]*$/.test(words[index - 1] ?? "");
}

/** A path must stay one word of a shell's script, whatever its characters. The beginning may leave a quote open. */
function quotedAfter(beginning: string, path: string): string {
  const open = /['"]/.exec(beginning.replace(/\\.|'[^']*'|"(\\.|[^"\\])*"/gs, ""))?.[0];
  if (open === "'") return path.replaceAll("'", `'\\''`);
  return open ? path.replace(/["$`\\]/g, "\\$&") : quote(path);
}

/** As a launch script would decide: by whether the checkpoint that the command names is there. */
function canResume(resume: string[], state: State, latest: (glob?: string) => string | undefined): boolean {
  const globs = [...resume.join(" ").matchAll(LATEST)].map(([, glob]) => glob);
  return globs.length > 0 ? globs.every(latest) : holdsAFile(state);
}

/** Whether each path into the checkpoint that only the resume command spells out, such as `{checkpoint_dir}/last.pt`, is there. */
function holdsNamedFiles(resume: string[], command: string[], state: State): boolean {
  const ownWords = resume.filter((word) => !command.includes(word));
  const named = ownWords.flatMap((word) => /^[^ ]*\{checkpoint_(?:dir|uri)\}\/[^ {*]+$/.exec(word)?.[0] ?? []);
  const paths = named.map((word) => fillIn(word.slice(word.indexOf("{checkpoint_")), "").replace(/^\/|\/$/g, ""));
  return paths.every((path) => [...state.keys()].some((each) => each.startsWith(path)));
}

/** The secrets that the program is given, or may load from the working folder. */
export function secretsOf({ command, resume = [], resumeAs = [], env, cwd }: SweepOptions): string[] {
  const inCommands = [command, resume, resumeAs].flatMap((each) => secretsOfCommand(each));
  return [...new Set([...inCommands, ...secretsIn([env, process.env]), ...secretsOfDotenv(cwd)])].filter(isLongEnough);
}

/** A shorter value would be masked wherever it happens to stand. */
export const isLongEnough = (secret: string): boolean => secret.length >= 6;

/** The files that a run read, with each Python module in the place of its cached form. */
export function sourcesOf(read: string[]): Set<string> {
  return new Set(read.map((path) => path.replace(/__pycache__\/([^./]+)\.[^/]*pyc$/, "$1.py")));
}
