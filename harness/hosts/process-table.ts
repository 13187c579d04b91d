import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { constants } from "node:os";
import { until } from "../base/clock.ts";

/** Children inherit this variable, so it finds those that left their parent or process group. */
export const LABEL_VARIABLE = "SPOTCHECK_LABEL";

/** The label of every reaper. One of a run inside a run must be left alive, to tidy up after its own. */
export const REAPER_LABEL = "reaper";

export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  stopped: boolean;
  /** It waits in the kernel and takes no signal meanwhile, as for a child that it has just started. */
  blocked?: boolean;
  label(): string | undefined;
}

/** The live processes whose label starts with this text or that `leader` leads, with their process groups and descendants. */
export const processesLabelled = (label: string, leader?: number): ProcessEntry[] =>
  familyOf((entry) => entry.group === leader || Boolean(entry.label()?.startsWith(label)));

/** The same for a process group alone. It reads no other process's variables, which is most of the cost. */
export const processesLedBy = (leader: number): ProcessEntry[] => familyOf(({ group }) => group === leader);

function familyOf(isFounder: (entry: ProcessEntry) => boolean): ProcessEntry[] {
  const table = process.platform === "linux" ? readProc() : readPs();
  const isReaper = (entry: ProcessEntry) => entry.label() === REAPER_LABEL;
  const members = new Set(table.filter((entry) => isFounder(entry) && !isReaper(entry)).map(({ pid }) => pid));
  for (let before = -1; before !== members.size; ) {
    before = members.size;
    for (const entry of table) {
      const joins = !members.has(entry.pid) && (members.has(entry.parent) || members.has(entry.group));
      if (joins && !isReaper(entry)) members.add(entry.pid);
    }
  }
  return table.filter((entry) => members.has(entry.pid));
}

/** A process may exit between being listed and being signalled. */
export function signalIfAlive(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {}
}

function signalMaskOf(pid: number, field: "SigCgt" | "ShdPnd"): bigint {
  const [, mask = "0"] = new RegExp(`^${field}:\\s*(\\w+)`, "m").exec(readOrEmpty(`/proc/${pid}/status`)) ?? [];
  return BigInt(`0x${mask}`);
}

const bitOf = (signal: NodeJS.Signals) => 1n << BigInt(constants.signals[signal] - 1);

/** Where that cannot be seen, it is taken to have one. */
export const hasHandler = (pid: number, signal: NodeJS.Signals): boolean =>
  process.platform !== "linux" || (signalMaskOf(pid, "SigCgt") & bitOf(signal)) !== 0n;

/** Whether a signal from outside waits for a stopped process to go on. */
export const hasPendingSignal = (pid: number): boolean =>
  (signalMaskOf(pid, "ShdPnd") & ~bitOf("SIGSTOP") & ~bitOf("SIGCHLD")) !== 0n;

const signalsIn = (pid: number, field: "SigCgt" | "ShdPnd", among: readonly NodeJS.Signals[]) => {
  const mask = signalMaskOf(pid, field);
  return among.filter((signal) => (mask & bitOf(signal)) !== 0n);
};

/** The rest are for Linux only. */
export const handledBy = (pid: number, among: readonly NodeJS.Signals[]) => signalsIn(pid, "SigCgt", among);

export const pendingFor = (pid: number, among: readonly NodeJS.Signals[]) => signalsIn(pid, "ShdPnd", among);

export const commandOf = (pid: number): string[] => readOrEmpty(`/proc/${pid}/cmdline`).replace(/\0+$/, "").split("\0");

export const nameOf = (pid: number): string => readOrEmpty(`/proc/${pid}/comm`).trimEnd();

/** As the process was started with them. */
export const variablesOf = (pid: number): string[] => readOrEmpty(`/proc/${pid}/environ`).split("\0");

/** The same for as long as none of them has run, and nothing while one does. */
export function restOf(pids: number[]): string | undefined {
  const statuses = pids.map((pid) => readOrEmpty(`/proc/${pid}/status`));
  if (statuses.some((status) => /^State:\s*[RD]/m.test(status))) return undefined;
  return String(statuses.map((status) => status.match(/^(Pid|\w+ctxt_switches):.*/gm)));
}

/** What these processes, and the children that they have waited for, have used so far. */
export function processorSecondsOf(pids: number[]): number {
  const ticks = pids.flatMap((pid) => fieldsOf(readOrEmpty(`/proc/${pid}/stat`)).slice(11, 15));
  return ticks.reduce((sum, each) => sum + Number(each), 0) / TICKS_IN_A_SECOND;
}

const TICKS_IN_A_SECOND = 100;

/** The command's name comes first and may hold spaces and brackets. */
const fieldsOf = (stat: string) => stat.slice(stat.lastIndexOf(")") + 2).split(" ");

/** Signals again and again until nothing is left to signal, because a process can fork meanwhile. */
export async function signalAll(find: () => ProcessEntry[], signal: NodeJS.Signals): Promise<void> {
  const noneLeft = () => {
    const found = find();
    for (const { pid } of found) signalIfAlive(pid, signal);
    return found.length === 0;
  };
  await until(noneLeft, { everyMs: 2, limitMs: 5000 });
}

const LABEL = new RegExp(`(?:^|[\\0 ])${LABEL_VARIABLE}=([\\w.]+)`);

function readProc(): ProcessEntry[] {
  // They are often most of the table, which is read at the end of every run.
  const hasKernel = readOrEmpty("/proc/2/comm") === "kthreadd\n";
  const kernelThreads = new Set(hasKernel ? readOrEmpty("/proc/2/task/2/children").split(" ") : []);
  return readdirSync("/proc").flatMap((name) => {
    if (!/^\d/.test(name) || kernelThreads.has(name)) return [];
    const stat = readOrEmpty(`/proc/${name}/stat`);
    const [state = "", parent, group] = fieldsOf(stat);
    const isKernelThread = group === "0" && parent === "2";
    if (!stat || state === "Z" || isKernelThread) return [];
    const label = () => LABEL.exec(readOrEmpty(`/proc/${name}/environ`))?.[1];
    return [
      {
        pid: Number(name),
        parent: Number(parent),
        group: Number(group),
        stopped: /t/i.test(state),
        blocked: state === "D",
        label,
      },
    ];
  });
}

function readPs(): ProcessEntry[] {
  const listing = execFileSync("ps", ["-xEww", "-o", "pid=,ppid=,pgid=,state=,command="], {
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
  return listing.split("\n").flatMap((line) => {
    const [pid, parent, group, state] = line.trim().split(/\s+/, 4);
    if (!state || state.startsWith("Z")) return [];
    const stopped = state.startsWith("T");
    return [
      { pid: Number(pid), parent: Number(parent), group: Number(group), stopped, label: () => LABEL.exec(line)?.[1] },
    ];
  });
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}
