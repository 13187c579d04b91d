import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDotenv, secretsOfDotenvFile } from "../../base/secrets.ts";
import type { History } from "../../history/events.ts";
import { freePort } from "../../hosts/ports.ts";
import { ProbeLines } from "../../hosts/probe.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import type { SavedFolders } from "../media/folders/folders.ts";
import type { Slot } from "../media/medium.ts";
import { requireSpace } from "../media/space.ts";
import type { State } from "../media/state.ts";
import { isLongEnough } from "./command.ts";
import { FileAccount } from "./file-account.ts";
import { LiveHistory, ON_HOST, type OutputMark } from "./live-history.ts";
import { requestFor } from "./request.ts";
import type { Rig } from "./rig.ts";
import { type LiveRun, startTicking, type Watcher } from "./watcher.ts";

/** How to start the program, and what an earlier run of it showed. */
export interface LaunchOptions {
  warm?: boolean;
  /** Only the calls are held that could harm the user's files or reach the network. */
  untraced?: boolean;
  unprobed?: boolean;
  /** It prints to a terminal, since it would hold its output back from a file. */
  terminal?: boolean;
  /** The kinds of file that it writes outside its checkpoint, and whether it does so again and again. */
  outside?: Readonly<Record<string, boolean>>;
  /** The folders outside the working one that hold its saves. */
  elsewhere?: SavedFolders;
  /** The files that it writes before it trains. There is nothing to resume from in those. */
  setUp?: readonly string[];
  /** What `{ranks}` becomes, if not the number that the program starts with. */
  ranks?: number;
}

export interface RunOrder {
  /** Names its history. */
  purpose: string;
  state: State;
  launch: LaunchOptions;
  watchers?: Watcher[];
  slowed?: boolean;
  /** Restarts may pick up at any of its updates, so the probe follows each in full. */
  isReference?: boolean;
  /** Trace all that it could learn of its state, so that it can stand for states that differ elsewhere. */
  keepsFootprint?: boolean;
}

export interface Run {
  history: History;
  end: RunEnd;
  seconds: number;
  marks: OutputMark[];
  /** The port that it was told to use. */
  ownPort: number;
  /** The user's own objects that it read. */
  objectsRead: string[];
}

/** What one run has been given. */
export interface RunResources {
  slot: Slot;
  log: LiveHistory;
  output: string;
  /** The folder for copies of the saves that it replaces. */
  superseded: string;
  env: Record<string, string>;
  ownPort: number;
}

/** Runs the program on one state, and returns its history. */
export async function runOnce(rig: Rig, order: RunOrder): Promise<Run> {
  rig.signal?.throwIfAborted();
  const { state, slowed } = order;
  const { writer, name } = rig.newHistory(order.purpose);
  const output = join(rig.scratch, `${name}.out`);
  const superseded = join(rig.scratch, `${name}.superseded`);
  const log = new LiveHistory(writer, output, new ProbeLines(join(rig.exchange, `${name}.probe`)));
  const gpu = rig.starters.takeGpu();
  const supervision = new Supervision(rig, order);
  let slot: Slot | undefined;
  let ran: Omit<Run, "history" | "marks"> | undefined;
  try {
    const { untraced, elsewhere } = order.launch;
    slot = await rig.medium.restore(state, supervision.objectHooks, {
      mayShare: rig.starters.traces && !untraced,
      elsewhere,
    });
    log.record({ type: "run-started", name, faults: [], metrics: rig.options.metrics });
    const restoredFiles = [...state.values()].filter(({ type }) => type === "file").length;
    log.record({ type: "attempt-started", attempt: 1, hosts: [ON_HOST.host], restoredFiles, slowed });
    const ownPort = await freePort();
    const { end, seconds } = await supervision.run({ slot, log, output, superseded, ownPort, env: gpu.env });
    ran = { end, seconds, ownPort, objectsRead: slot.objectsRead() };
    if (end.unreached?.length) log.record({ type: "unreached", attempt: 1, hosts: end.unreached });
    log.record({ type: "host-exited", ...ON_HOST, code: end.code });
    log.record({ type: "run-ended", status: end.code === 0 ? "Completed" : "Failed" });
    return { ...ran, marks: log.marks, history: await log.close() };
  } finally {
    if (!ran) log.abandon();
    gpu.release();
    const scraps = [output, log.probe.file, superseded];
    await Promise.all([slot?.release(ran?.end), ...scraps.map((path) => rm(path, { force: true, recursive: true }))]);
  }
}

/** Starts the program, and lets its watchers follow it until it ends. */
class Supervision {
  readonly #watchers: Watcher[];
  #live?: LiveRun;

  readonly objectHooks: Parameters<Rig["medium"]["restore"]>[1] = {
    // From a private network, it is the supervisor that connects.
    processes: () => (this.#live ? [this.#live.supervisor, ...this.#live.processes()] : []),
    onChange: (uri, verb) => {
      for (const watcher of this.#watchers) watcher.onObject?.(uri, verb, this.#live as LiveRun);
    },
  };

  constructor(
    private readonly rig: Rig,
    private readonly order: RunOrder,
  ) {
    const keepsUp: Watcher = {
      tickMs: 50,
      onTick({ log }) {
        rig.signal?.throwIfAborted();
        log.catchUp();
      },
    };
    this.#watchers = [keepsUp, ...(order.watchers ?? [])];
  }

  async run(resources: RunResources): Promise<{ end: RunEnd; seconds: number }> {
    const { rig } = this;
    const { slot, log } = resources;
    const files = await FileAccount.open(rig, slot, log);
    const { runner, request } = await requestFor(rig, this.order, resources);
    const startedAt = Date.now();
    let stopTicking = async () => {};
    try {
      const end = await runner.run(request, {
        onStart: (control) => {
          const live = { ...control, slot, log, readMetricFiles: files.readMetricFiles };
          this.#live = live;
          for (const watcher of this.#watchers) watcher.onStart?.(live);
          stopTicking = startTicking(live, this.#watchers);
        },
        onDotenv(path) {
          const found = isDotenv(basename(path)) ? secretsOfDotenvFile(path) : [];
          rig.secrets.push(...found.filter((secret) => isLongEnough(secret) && !rig.secrets.includes(secret)));
        },
        onCall: async (call) => {
          for (const watcher of this.#watchers) await watcher.onCall?.(call, this.#live as LiveRun);
        },
      });
      const seconds = (Date.now() - startedAt) / 1000;
      await stopTicking();
      rig.signal?.throwIfAborted();
      // On a full disk a run fails or loses its output, which must not be taken for its own fault.
      requireSpace(rig.scratch, 0);
      log.endOutput();
      for (const watcher of this.#watchers) watcher.onEnd?.(this.#live as LiveRun, end);
      await files.close(end);
      // Nothing is compared with the saves of the run that only shows how a user would see it.
      if (end.code === 0 && this.order.purpose !== "undisturbed") await files.readSaves(resources.superseded);
      return { end, seconds };
    } finally {
      await stopTicking().catch(() => {});
    }
  }
}
