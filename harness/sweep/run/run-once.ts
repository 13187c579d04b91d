import { rm } from "node:fs/promises";
import { basename, join } from "node:path";
import { isDotenv, secretsIn, secretsOfDotenvFile } from "../../base/secrets.ts";
import { freePort } from "../../hosts/ports.ts";
import { ProbeLines } from "../../hosts/probe.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import type { Slot } from "../media/media.ts";
import { requireSpace } from "../media/space.ts";
import { unmatchedGlobsOf } from "./artifacts.ts";
import { isLongEnough } from "./command.ts";
import { openFileAccount } from "./file-account.ts";
import { LiveHistory, ON_HOST } from "./live-history.ts";
import type { Run, RunOrder } from "./order.ts";
import type { RunToAttach } from "./plugin.ts";
import { requestFor } from "./request.ts";
import type { Rig } from "./rig.ts";
import { type LiveRun, startTicking, type Watcher } from "./watcher.ts";

const MOST_SKIPPED_CALLS = 4096;

/** Runs the program on one state, lets its watchers follow it until it ends, and returns its history. */
export async function runOnce(rig: Rig, order: RunOrder): Promise<Run> {
  const { options, isTraced, secrets, signal, timeUp, gpusInUse } = rig;
  const keepSecret = (found: string[]) =>
    void secrets.push(...new Set(found.filter((secret) => isLongEnough(secret) && !secrets.includes(secret))));
  const { comeback, launch, slowed, isUndisturbed } = order;
  const isRestart = order.state.size > 0;
  const state = isRestart ? order.state : rig.start;
  signal?.throwIfAborted();
  timeUp.throwIfAborted();
  const { scratch, exchange } = rig.places;
  const { writer, name } = rig.newHistory(order.purpose);
  const [output, superseded] = [join(scratch, `${name}.out`), join(scratch, `${name}.superseded`)];
  const log = new LiveHistory(writer, output, new ProbeLines(join(exchange, `${name}.probe`)));
  const keepsUp: Watcher = {
    tickMs: 50,
    onTick() {
      signal?.throwIfAborted();
      timeUp.throwIfAborted();
      log.catchUp();
    },
  };
  const watchers = [keepsUp, ...(order.watchers ?? [])];
  const gpus = launch.gpus?.find((each) => !gpusInUse.has(each)) ?? {};
  gpusInUse.add(gpus);
  let held: Slot | undefined;
  let live: LiveRun;
  let accounted: RunEnd | undefined;
  let wasStopped = false;
  let stopTicking = async () => {};
  try {
    const hooks: RunToAttach["hooks"] = {
      // From a private network, it is the supervisor that connects.
      processes: () => (live ? [live.supervisor, ...live.processes()] : []),
      onChange: (uri, verb) => {
        for (const watcher of watchers) watcher.onObject?.(uri, verb, live);
      },
    };
    const how = { mayShare: isTraced && !launch.untraced, elsewhere: launch.elsewhere };
    const slot = await rig.restore({ state, comeback, launch, isRestart, hooks, isUndisturbed }, how);
    held = slot;
    log.record({ type: "run-started", name, faults: [], metrics: options.metrics });
    const restoredFiles = [...state.values()].filter(({ type }) => type === "file").length;
    log.record({ type: "attempt-started", attempt: 1, hosts: [ON_HOST.host], restoredFiles, slowed });
    const ownPort = await freePort();
    const files = await openFileAccount(rig, slot, log);
    const resources = { slot, output, superseded, ownPort, gpus, probeFile: log.probe.file };
    const [runner, request] = await requestFor(rig, order, resources);
    timeUp.throwIfAborted();
    const startedAt = Date.now();
    const end = await runner.run(request, {
      onStart(control) {
        const stop = (message: string) => {
          wasStopped = true;
          log.record({ type: "status", status: "Stopped", message });
          return control.kill();
        };
        live = { ...control, slot, log, isTraced, stop, keepSecret, readMetricFiles: files.readMetricFiles };
        for (const watcher of watchers) watcher.onStart?.(live);
        stopTicking = startTicking(live, watchers);
      },
      onDotenv(path) {
        if (isDotenv(basename(path))) keepSecret(secretsOfDotenvFile(path));
      },
      async onCall(call) {
        const answers = [];
        for (const watcher of watchers) if (watcher.onCall) answers.push(await watcher.onCall(call, live));
        return Math.min(...answers.map((skips) => skips ?? 0), MOST_SKIPPED_CALLS);
      },
    });
    const seconds = (Date.now() - startedAt) / 1000;
    await stopTicking();
    signal?.throwIfAborted();
    timeUp.throwIfAborted();
    // On a full disk a run fails or loses its output, which must not be taken for its own fault.
    requireSpace(scratch, 0);
    log.endOutput();
    watchers.forEach((watcher) => void watcher.onEnd?.(live, end));
    if (wasStopped) files.recordUse(end);
    else await files.close(end, superseded);
    timeUp.throwIfAborted();
    const unmatchedGlobs = order.isReference ? await unmatchedGlobsOf(options, slot) : [];
    accounted = end;
    if (end.unreached?.length) log.record({ type: "unreached", attempt: 1, hosts: end.unreached });
    for (const refused of end.refusedByMount ?? []) log.record({ type: "mount-refused", attempt: 1, ...refused });
    const account = slot.account();
    keepSecret(secretsIn(account));
    for (const event of account) log.record(event);
    log.record({ type: "host-exited", ...ON_HOST, code: end.code });
    log.record({ type: "run-ended", status: wasStopped ? "Stopped" : end.code === 0 ? "Completed" : "Failed" });
    const history = await log.close();
    return { history, end, seconds, ownPort, unmatchedGlobs, objectsRead: slot.objectsRead(), marks: log.marks };
  } catch (error) {
    // The end of the time also ends the processes that a run leans on.
    timeUp.throwIfAborted();
    throw error;
  } finally {
    await stopTicking().catch(() => {});
    if (!accounted) log.abandon();
    gpusInUse.delete(gpus);
    const scraps = [output, log.probe.file, superseded];
    await Promise.all([held?.release(accounted), ...scraps.map((path) => rm(path, { force: true, recursive: true }))]);
  }
}
