import { rm } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { History } from "../../history/events.ts";
import { freePort } from "../../hosts/ports.ts";
import type { RunEnd, RunRequest } from "../../hosts/runner.ts";
import { FOLDER_PLACEHOLDER } from "../../model/placeholders.ts";
import type { Slot } from "../media/medium.ts";
import { requireSpace } from "../media/space.ts";
import type { State } from "../media/state.ts";
import { listFiles } from "../media/state-store.ts";
import { digestArtifacts, findArtifacts } from "./artifacts.ts";
import { commandFor, pythonArgv } from "./command.ts";
import { MetricFiles } from "./metric-files.ts";
import type { Rig } from "./rig.ts";
import { ON_HOST, type OutputMark, RunLog } from "./run-log.ts";
import { environmentOf } from "./starters.ts";
import { type LiveRun, startTicking, type Watcher } from "./watcher.ts";

/** How to start the program. */
export interface Manner {
  warm?: boolean;
  untraced?: boolean;
  /** It prints to a terminal, since it would hold its output back from a file. */
  terminal?: boolean;
  /** Files outside the checkpoint that an earlier run was seen to write. */
  writes?: readonly string[];
}

export interface RunOrder {
  /** Names its history. */
  purpose: string;
  state: State;
  manner: Manner;
  watchers?: Watcher[];
  slowed?: boolean;
}

export interface Run {
  history: History;
  end: RunEnd;
  seconds: number;
  marks: OutputMark[];
  /** The port that it was told to use. */
  ownPort: number;
}

/** Runs the program on one state, and returns its history. */
export async function runOnce(rig: Rig, order: RunOrder): Promise<Run> {
  rig.signal?.throwIfAborted();
  const { writer, name } = rig.newHistory(order.purpose);
  const output = join(rig.scratch, `${name}.out`);
  const log = new RunLog(writer, output);
  const gpu = rig.starters.takeGpu();
  let slot: Slot | undefined;
  let ran: Omit<Run, "history" | "marks">;
  try {
    slot = await rig.medium.restore(order.state);
    log.record({ type: "run-started", name, faults: [], metrics: rig.options.metrics });
    const restoredFiles = [...order.state.values()].filter(({ type }) => type === "file").length;
    log.record({ type: "attempt-started", attempt: 1, hosts: [ON_HOST.host], restoredFiles, slowed: order.slowed });
    ran = await runInSlot(rig, order, { slot, log, output, env: gpu.env });
  } catch (error) {
    log.abandon();
    throw error;
  } finally {
    gpu.release();
    await Promise.all([slot?.release(), rm(output, { force: true })]);
  }
  return { ...ran, marks: log.marks, history: await log.close() };
}

interface Place {
  slot: Slot;
  log: RunLog;
  output: string;
  env: Record<string, string>;
}

async function runInSlot(rig: Rig, order: RunOrder, place: Place): Promise<Omit<Run, "history" | "marks">> {
  const { options, medium } = rig;
  const { slot, log } = place;
  const { state, manner } = order;
  const outside = (paths: readonly string[] = []) => paths.filter((path) => path.startsWith(`${options.cwd}/`));
  const metricFiles = new MetricFiles(log);
  for (const path of state.keys()) metricFiles.noteExisting(path, join(slot.folder, path), true);
  for (const path of outside(manner.writes)) metricFiles.noteExisting(path, path, false);
  const filesBefore = listFiles(slot.folder);
  const artifactsBefore = await findArtifacts(options.artifacts, slot.folder, options.cwd);

  const ownPort = await freePort();
  const startedAt = Date.now();
  const end = await supervise(rig, order, place, ownPort, metricFiles);
  const seconds = (Date.now() - startedAt) / 1000;
  // On a full disk a run fails or loses its output, which must not be taken for its own fault.
  for (const folder of [rig.scratch, dirname(slot.folder)]) requireSpace(folder, 0);

  const read = slot.filesRead(end);
  const filesAfter = listFiles(slot.folder);
  const rewrote = (name: string) => {
    if (filesBefore.get(name)?.inode !== filesAfter.get(name)?.inode) return true;
    return end.truncated?.includes(name.startsWith("/") ? name : join(medium.location, name));
  };
  for (const [path, { stamp }] of filesAfter)
    if (stamp !== filesBefore.get(path)?.stamp) metricFiles.catchUp(path, join(slot.folder, path), { rewrote, read });
  for (const path of outside(end.writesElsewhere ?? manner.writes)) metricFiles.catchUp(path, path, { rewrote, read });

  if (read) log.record({ type: "files-used", attempt: 1, read, writes: end.writes });
  const artifactsAfter = await findArtifacts(options.artifacts, slot.folder, options.cwd);
  for (const { modifiedAt, ...artifact } of await digestArtifacts(artifactsBefore, artifactsAfter))
    log.record(
      { type: "artifact", attempt: 1, ...artifact },
      artifact.written ? Math.max(modifiedAt, startedAt) : undefined,
    );
  log.record({ type: "host-exited", ...ON_HOST, code: end.code });
  log.record({ type: "run-ended", status: end.code === 0 ? "Completed" : "Failed" });
  return { end, seconds, ownPort };
}

/** Starts the program, and lets its watchers follow it until it ends. */
async function supervise(rig: Rig, order: RunOrder, place: Place, ownPort: number, metricFiles: MetricFiles) {
  const { slot, log } = place;
  const keepsUp: Watcher = {
    tickMs: 50,
    onTick(run) {
      rig.signal?.throwIfAborted();
      run.log.catchUp();
    },
  };
  const watchers = [keepsUp, ...(order.watchers ?? [])];
  const { runner, request } = await requestFor(rig, order, place, ownPort);
  let live: LiveRun | undefined;
  let stopTicking = async () => {};
  try {
    const end = await runner.run(request, {
      onStart(control) {
        const readMetricFiles = (paths: Iterable<string>) => {
          for (const path of paths) metricFiles.catchUp(path, join(slot.folder, path));
        };
        live = { ...control, slot, log, readMetricFiles };
        for (const watcher of watchers) watcher.onStart?.(live);
        stopTicking = startTicking(live, watchers);
      },
      async onCall(call) {
        for (const watcher of watchers) await watcher.onCall?.(call, live as LiveRun);
      },
    });
    await stopTicking();
    rig.signal?.throwIfAborted();
    log.endOutput();
    for (const watcher of watchers) watcher.onEnd?.(live as LiveRun);
    return end;
  } finally {
    await stopTicking().catch(() => {});
  }
}

async function requestFor({ options, medium, starters }: Rig, order: RunOrder, place: Place, ownPort: number) {
  const { state, manner, watchers = [] } = order;
  const command = commandFor(options, state, medium.location);
  const argv = pythonArgv(command);
  const warm = manner.warm ? await starters.warmFor(command) : undefined;
  const own = Object.entries(options.env).map(([name, value]) => {
    return [name, value.replaceAll(FOLDER_PLACEHOLDER, () => medium.location)];
  });
  const { pauses = false, pausesFrom = 0 } = watchers.find((watcher) => watcher.pauses) ?? {};
  const request: RunRequest = {
    command,
    cwd: options.cwd,
    env: {
      ...environmentOf(options),
      MASTER_PORT: String(ownPort),
      PET_MASTER_PORT: String(ownPort),
      ...place.slot.env,
      ...Object.fromEntries(own),
      ...place.env,
    },
    output: place.output,
    terminal: manner.terminal,
    mount: place.slot.mount,
    warm: warm && argv && { argv, listing: pauses === "changes" ? starters.listing : undefined },
    trace: starters.traces && !manner.untraced ? { folder: medium.location, pauses, pausesFrom } : undefined,
  };
  return { runner: warm ?? starters.cold, request };
}
