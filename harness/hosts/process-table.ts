import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";

/** Children inherit this variable, so it finds those that left their parent or process group. */
export const LABEL_VARIABLE = "SPOTCHECK_LABEL";

export interface ProcessEntry {
  pid: number;
  parent: number;
  group: number;
  stopped: boolean;
  labelled: boolean;
}

/** The live processes whose label starts with this text, with their process groups and descendants. */
export function processesLabelled(label: string, leader?: number): ProcessEntry[] {
  const table = (process.platform === "linux" ? readProc : readPs)(`${LABEL_VARIABLE}=${label}`);
  const members = new Set(table.filter((entry) => entry.labelled).map((entry) => entry.pid));
  for (let before = -1; before !== members.size; ) {
    before = members.size;
    for (const { pid, parent, group } of table) {
      if (members.has(parent) || members.has(group) || group === leader) members.add(pid);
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

/** Signals again and again until nothing is left to signal, because a process can fork meanwhile. */
export async function signalAll(find: () => ProcessEntry[], signal: NodeJS.Signals): Promise<void> {
  const deadline = Date.now() + 5000;
  for (let found = find(); found.length > 0 && Date.now() < deadline; found = find()) {
    for (const { pid } of found) signalIfAlive(pid, signal);
    await new Promise((resolve) => setTimeout(resolve, 2));
  }
}

function readProc(marker: string): ProcessEntry[] {
  return readdirSync("/proc").flatMap((name) => {
    if (!/^\d/.test(name)) return [];
    const stat = readOrEmpty(`/proc/${name}/stat`);
    // The command's name comes first and may hold spaces and brackets.
    const [state = "", parent, group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    const isKernelThread = group === "0" && parent === "2";
    if (!stat || state === "Z" || isKernelThread) return [];
    const labelled = readOrEmpty(`/proc/${name}/environ`).includes(marker);
    return [{ pid: Number(name), parent: Number(parent), group: Number(group), stopped: /t/i.test(state), labelled }];
  });
}

function readPs(marker: string): ProcessEntry[] {
  const listing = execFileSync("ps", ["-xEww", "-o", "pid=,ppid=,pgid=,state=,command="], {
    encoding: "utf8",
    maxBuffer: 2 ** 28,
  });
  return listing.split("\n").flatMap((line) => {
    const [pid, parent, group, state] = line.trim().split(/\s+/, 4);
    if (!state || state.startsWith("Z")) return [];
    const stopped = state.startsWith("T");
    return [
      { pid: Number(pid), parent: Number(parent), group: Number(group), stopped, labelled: line.includes(marker) },
    ];
  });
}

function readOrEmpty(path: string): string {
  try {
    return readFileSync(path, "latin1");
  } catch {
    return "";
  }
}
