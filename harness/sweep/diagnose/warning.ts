// Where on its way from the scheduler to the program a warning was lost.
import { constants } from "node:os";
import { resolve } from "node:path";
import { sourceTextOf } from "../../base/source-text.ts";
import type { EventOf } from "../../history/events.ts";
import { type AcceptedJob, deedsOf } from "../../history/slurm-deeds.ts";
import type { Trace } from "../../history/trace.ts";
import { isShell, isShellScript } from "../run/command.ts";
import { commandsIn, commandThatStarted, type ShellCommand, type Spot } from "./shell-script.ts";

type Process = EventOf<"warned">["program"];

export interface LostWarning {
  is: "lost warning";
  how:
    | "no step"
    | "no trap"
    | "in the foreground"
    | "not passed on"
    | "no wait"
    | "by a launcher"
    | "by srun"
    | "another signal";
  signal: string;
  /** The signal that the program saves on. */
  wanted: string;
  /** The process at fault, and whether it ended on the signal and did not only keep it. */
  culprit?: Process;
  hasEnded: boolean;
  /** Set under SLURM. */
  job?: AcceptedJob;
  /** The script in which the program is started. With `isInline`, that is done inside the text of a `sh -c` there. */
  script?: { file?: string; isInline: boolean; launch?: ShellCommand; trap?: Trap; inner?: ShellCommand };
}

/** A script's trap for the signal, and where it is passed on, if it is. */
export interface Trap {
  body: Spot;
  kill?: Spot & { target: string };
}

export function lostWarningOf({ warned, slurm }: Trace, cwd: string): LostWarning | undefined {
  if (!warned?.missed) return undefined;
  const { signal, missed, program } = warned;
  const [job] = deedsOf(slurm, "accepted");
  // The stand-in for srun is a Python program, which is given its name first.
  const all = warned.through.map((each) => (each.name === "srun" ? { ...each, command: each.command.slice(3) } : each));
  const step = all.findIndex(({ name }) => name === "slurmstepd");
  const wrappers = all.filter(({ name }) => name !== "slurmstepd");
  const scriptOf = (wrapper: Process | undefined) => scriptIn(wrapper, [...wrappers, program], { job, cwd, signal });
  const wanted = program.handles.includes(signal) ? signal : "SIGTERM";
  const facts = { is: "lost warning", signal, wanted, hasEnded: missed === "job ended", job } as const;

  const isForSteps = job !== undefined && job.warning?.isForShell !== true;
  if (missed === "no handler") return { ...facts, how: "another signal" };
  if (isForSteps && job.warning && step < 0) return { ...facts, how: "no step", script: scriptOf(wrappers[0]) };
  const reached = isForSteps && step >= 0 ? all.slice(step + 1) : wrappers.filter(({ name }) => name !== "srun");
  const hasHandler = ({ handles }: Process) => handles.includes(signal);
  // bash has a handler for TERM if it has a trap for EXIT, and still ends on it.
  const hasTrap = (each: Process) => hasHandler(each) && (!isShell(each.command[0]) || scriptOf(each)?.trap);
  const keepsIt = (each: Process) =>
    !hasTrap(each) || (missed === "never came" && scriptOf(each)?.launch?.isBackground === false);
  const culprit = reached.find(keepsIt) ?? (missed === "never came" ? reached.at(-1) : reached[0]);
  if (!culprit) return undefined;
  const parent = wrappers.slice(0, wrappers.indexOf(culprit)).findLast(({ command }) => isShell(command[0]));
  if (!isShell(culprit.command[0])) return { ...facts, how: "by a launcher", culprit, script: scriptOf(parent) };

  const script = scriptOf(culprit);
  const at = { ...facts, culprit, script };
  if (!hasTrap(culprit)) return { ...at, how: "no trap" };
  if (script?.launch?.isBackground === false) return { ...at, how: "in the foreground" };
  if (!script?.trap?.kill || missed === "never came") return { ...at, how: "not passed on" };
  return { ...at, how: step >= 0 && !isForSteps && sendsTermToChild(script.trap.kill, signal) ? "by srun" : "no wait" };
}

/** Whether it sends TERM to a child of the script. `scancel` and `pkill NAME` go to the tasks, past their srun. */
function sendsTermToChild({ text }: Spot, trapped: string): boolean {
  const [, named = "TERM"] = /\s(?:-[sn]\s+|--signal[=\s]+|-(?=[\dA-OQ-Z$"]))"?(?:SIG)?([\w$]+)/.exec(text) ?? [];
  const isTerm = named.startsWith("$") ? trapped === "SIGTERM" : ["TERM", "15"].includes(named.toUpperCase());
  return isTerm && /^(kill|pkill\b.* -P)\b/.test(text);
}

/** With no wrapper, it is the batch script, which the program has taken the place of. */
function scriptIn(
  wrapper: Process | undefined,
  line: Process[],
  given: { job?: AcceptedJob; cwd: string; signal: string },
): LostWarning["script"] {
  const { job, cwd, signal } = given;
  const { command = [] } = wrapper ?? {};
  const place = wrapper ? line.indexOf(wrapper) : -1;
  // A subshell has the command line of its script.
  const child = line.slice(place + 1).find((each) => String(each.command) !== String(command));
  const inline = command.find((_, index) => isShellScript(command, index));
  const named = command.slice(1).find((word) => !word.startsWith("-")) ?? "";
  const file = inline ? undefined : !wrapper || named.endsWith("/slurm_script") ? job?.script : resolve(cwd, named);
  const text = inline ?? (file && sourceTextOf(file));
  if (!text || !child) return undefined;
  const commands = commandsIn(text);
  const [launch, trap] = [commandThatStarted(commands, child.command), trapIn(commands, text, signal)];
  if (!inline) return { file, isInline: false, launch, trap };
  const parent = line.slice(0, place).findLast((each) => isShell(each.command[0]));
  const outer = parent && scriptIn(parent, line, given);
  return { file: outer?.file, isInline: true, launch: outer?.launch, trap, inner: launch };
}

function trapIn(commands: ShellCommand[], script: string, signal: string): Trap | undefined {
  const spellings = [signal, signal.slice(3), String(constants.signals[signal as NodeJS.Signals])];
  const names = ({ words }: ShellCommand) => words.slice(2).map(({ text }) => text.replace(/["']/g, "").toUpperCase());
  const trap = commands.findLast(
    (each) => each.meaning[0] === "trap" && names(each).some((name) => spellings.includes(name)),
  );
  const body = trap?.words[1];
  if (!body) return undefined;
  const kills = script.split("\n").flatMap((text, index) => {
    const [found, target = ""] =
      /^[^#]*?\b((?:p?kill|scancel) (?!-0 )(?:[^;&|'\n]* )?([^\s;&|']+))/.exec(text)?.slice(1) ?? [];
    return found ? { line: index + 1, text: found, target } : [];
  });
  return { body, kill: kills.find(({ line }) => line === body.line) ?? kills[0] };
}
