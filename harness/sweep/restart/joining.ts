// A restart need not train to the end once it has joined one that did. docs/long-sweeps.md gives the rule.
import { constants } from "node:os";
import { basename } from "node:path";
import type { Footprint } from "../../history/events.ts";
import type { Fingerprint } from "../../history/inside.ts";
import type { Dialect } from "../../history/reader/dialect.ts";
import { pointsOf, type Trace } from "../../history/trace.ts";
import type { RunEnd } from "../../hosts/runner.ts";
import { pairsOf } from "../../judge/state/gap.ts";
import { differsAtSeam } from "../../judge/state/lost.ts";
import type { SweepOptions } from "../../model/verify-options.ts";
import type { Listing } from "../media/listing.ts";
import { changedPaths, type Entry, type State } from "../media/state.ts";
import { footprintOf } from "../run/footprint.ts";
import { followSteps } from "../run/live-curves.ts";
import type { LiveRun, Watcher } from "../run/watcher.ts";
import { viewOf } from "./same-view.ts";

/** A run's checkpoint once it had told of this many steps. What it wrote itself is known only by its size. */
interface Glance {
  steps: number;
  at: number;
  files: State;
}

/** A restart that ran to its end. */
export interface Leader {
  state: State;
  command: string;
  trace: Trace;
  beforeItTrained: ReturnType<typeof viewOf>;
  glances: Glance[];
  touches: RunEnd["touches"];
}

/** A run joins early or not at all. */
const MOST_GLANCES = 16;
/** The share of a run's time that listing its files may take. */
const LISTING_SHARE = 0.03;
const MS_TO_LIST_A_FILE = 0.02;
const OWN = ["written by the run"];

/** Follows one restart. It joins one of the `leaders` if it may, and otherwise becomes one of them. */
export class Joiner implements Watcher {
  readonly tickMs = 30;
  readonly #startedAt = Date.now();
  readonly #glances: Glance[] = [];
  /** Each leader so far, and whether this run does just the same until its first step. */
  readonly #beginsLike = new Map<Leader, boolean>();
  #steps = () => 0;
  #nextGlanceAt: number;
  #joined?: Leader;

  constructor(
    private readonly leaders: Set<Leader>,
    private readonly own: { state: State; command: string; mayJoin: boolean },
    private readonly reading: { dialect: Dialect; options: SweepOptions },
  ) {
    this.#nextGlanceAt = Date.now() + (own.state.size * MS_TO_LIST_A_FILE) / LISTING_SHARE;
  }

  onStart({ log }: LiveRun): void {
    const counts = followSteps(log, this.reading.dialect, this.reading.options.metrics);
    this.#steps = () => counts()[0] ?? 0;
  }

  async onTick(run: LiveRun): Promise<void> {
    if (this.#joined || Date.now() < this.#nextGlanceAt || this.#glances.length >= MOST_GLANCES) return;
    run.log.catchUp();
    // Counted first, so that it has made at least this many steps as its files are seen.
    const [steps, at] = [this.#steps(), Date.now()];
    const files = steps > 0 && this.#filesOf(run);
    if (!files) return;
    run.log.catchUp();
    this.#keep({ steps: this.#steps(), at, files });
    this.#joined = this.#leadersAlike().find((leader) => this.#hasCaughtUp(leader, steps, files));
    this.#nextGlanceAt = at + (Date.now() - at) / LISTING_SHARE;
    if (this.#joined) await run.stop(`It has joined ${basename(this.#joined.trace.path)}.`);
  }

  /** Once the run is over: the trace that stands for it. Nothing, if it was stopped and had not joined after all. */
  conclude(trace: Trace, { touches }: RunEnd): Trace | undefined {
    const leader = this.#joined;
    const { state, command } = this.own;
    if (!leader) {
      const early = footprintOf({ touches }, 0, pointsOf(trace)[0]?.at);
      if (early && trace.code === 0 && !trace.cutOff && this.#glances.length > 0) {
        const beforeItTrained = viewOf(state, early);
        this.leaders.add({ state, command, trace, touches, beforeItTrained, glances: this.#glances });
      }
      return trace;
    }
    // It ended by itself just as it was stopped, and that end may be a problem.
    if (trace.code !== -constants.signals.SIGKILL) return undefined;
    const { footprint } = trace;
    if (footprint && !usesAny(footprint, this.#filesUnlike(leader)) && haveOneSeam(trace, leader.trace))
      return { ...leader.trace, footprint: united(footprint, leader.trace.footprint), hasJoined: true };
    this.leaders.delete(leader);
    return undefined;
  }

  #filesOf({ slot }: LiveRun): State | undefined {
    let listing: Listing;
    try {
      listing = slot.list();
    } catch {
      // It is in the middle of a change.
      return undefined;
    }
    const files = new Map<string, Entry>();
    for (const [path, listed] of listing) {
      const restored = this.own.state.get(path);
      if (listed === "deleted") files.set(path, { type: "deleted", mtime: 0 });
      else if (listed.stats.isDirectory()) files.set(path, { type: "folder", mtime: 0, emptied: listed.emptied });
      else if (restored && listed.stats.mtimeMs < this.#startedAt) files.set(path, restored);
      else files.set(path, { type: "file", size: Number(listed.stats.size), mode: 0, mtime: 0, chunks: OWN });
    }
    return files;
  }

  /** The last of each step is kept, since a save has then gone furthest. */
  #keep(glance: Glance): void {
    const last = this.#glances.at(-1);
    if (last && changedPaths(last.files, glance.files).length === 0) return;
    if (last?.steps === glance.steps) this.#glances.pop();
    this.#glances.push(glance);
  }

  #leadersAlike(): Leader[] {
    const { state, command, mayJoin } = this.own;
    const beginsLike = (leader: Leader) =>
      leader.command === command &&
      leader.beforeItTrained.isSameOn(state) &&
      !usesAny(leader.trace.footprint, this.#filesUnlike(leader));
    return [...(mayJoin ? this.leaders : [])].filter((leader) => {
      if (!this.#beginsLike.has(leader)) this.#beginsLike.set(leader, beginsLike(leader));
      return this.#beginsLike.get(leader);
    });
  }

  #filesUnlike({ state }: Leader): Set<string> {
    const isFile = (path: string) =>
      [state, this.own.state].some((each) => each.get(path)?.type !== "folder" && each.has(path));
    return new Set(changedPaths(state, this.own.state).filter(isFile));
  }

  /** It has written what the leader had by an earlier step, and from then on the leader touched nothing that differs. */
  #hasCaughtUp({ glances, touches }: Leader, steps: number, files: State): boolean {
    // An artifact is judged though no run reads it.
    const hasArtifacts = this.reading.options.artifacts.length > 0;
    return glances.some((glance) => {
      if (glance.steps >= steps) return false;
      const isOwn = (path: string) =>
        [files, glance.files].some((each) => (each.get(path) as { chunks?: unknown })?.chunks === OWN);
      if (changedPaths(glance.files, files).some((path) => isOwn(path) || hasArtifacts)) return false;
      const later = footprintOf({ touches }, glance.at);
      return later && viewOf(glance.files, later).isSameOn(files);
    });
  }
}

/** What a run read, added to or renamed may go on to matter, though it is overwritten later. */
const usesAny = (footprint: Footprint | undefined, paths: Set<string>) =>
  !footprint || [...footprint.opened, ...footprint.moved].some((path) => paths.has(path));

/** They picked up at one step, and where the probe saw that, with the same state. */
function haveOneSeam(one: Trace, other: Trace): boolean {
  const [first, others] = [one, other].map((trace) => pointsOf(trace)[0]?.position);
  const isLoaded = ({ part, role }: Fingerprint) =>
    role === "trained" || (role !== "gradients" && (part === "optimizer" || part === "schedule"));
  const pairs = [...one.inside.updates].flatMap(([worker, [update]]) =>
    pairsOf(update?.values.filter(isLoaded), other.inside.updates.get(worker)?.[0]?.values),
  );
  return first === others && !pairs.some((pair) => differsAtSeam(...pair));
}

/** It may stand for other states in turn, so it is held to what either run touched. */
function united(own: Footprint, other: Footprint = own): Footprint {
  const both = (way: keyof Footprint) => [...new Set([...(own[way] ?? []), ...(other[way] ?? [])])];
  const [opened, looked, replaced] = [both("opened"), both("looked"), both("replaced")];
  return { opened, looked, replaced, moved: both("moved"), removed: both("removed"), cleared: own.cleared };
}
