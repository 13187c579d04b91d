// Which crash points need no restart of their own, because another's shows what it would.

import picomatch from "picomatch";
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import type { Trace } from "../../history/trace.ts";
import type { Inspection } from "../../judge/inspect.ts";
import type { Judgement } from "../../judge/judge.ts";
import { EMPTY_STATE, type State } from "../media/state.ts";
import type { CrashPoint } from "../plan/crash-point.ts";
import { viewOf } from "./same-view.ts";
import type { Trials } from "./trials.ts";

export interface Inference {
  /** Only the first is certain. Its state gets the other's run, and is judged by that as its own. */
  by: "what it reads" | "a like save" | "a failing stretch" | "an unread stretch";
  /** The state whose result it takes. */
  from: string;
}

/** By the state's id. */
export type Inferences = ReadonlyMap<string, Inference>;

/** A fault may lie in the content of any one save, so each finished one is tried, up to this many. */
export const MOST_LIKE_SAVES = 128;

const STRETCHES: (Inference["by"] | undefined)[] = ["a failing stretch", "an unread stretch"];

export interface InferenceInput {
  points: readonly CrashPoint[];
  /** The latest judgement of each point. */
  inspections: readonly (Inspection | undefined)[];
  artifacts: string[];
  /** The command may depend on the state, as `--resume` does. */
  commandOn(state: State): string;
}

export class Inferrer {
  readonly #bySave: Map<number | undefined, CrashPoint[]>;
  readonly #byLikeness: Map<string | undefined, CrashPoint[]>;
  readonly #settled: CrashPoint[];
  readonly #views = new Map<string, ReturnType<typeof viewOf>>();
  readonly #isArtifact: (path: string) => boolean;

  constructor(private readonly input: InferenceInput) {
    this.#bySave = groupBy(input.points, ({ save }) => save);
    this.#byLikeness = groupBy(input.points, ({ likeness }) => likeness);
    this.#settled = input.points.filter(({ circumstance }) => circumstance === "any kill");
    this.#isArtifact = picomatch(input.artifacts, { dot: true });
  }

  infer(point: CrashPoint, trials: Trials, known: Inferences): Inference | undefined {
    // Those are started in another way than their neighbours.
    if (point.comeback || point.strike) return undefined;
    if (point.circumstance === "any kill") return this.#fromLikeSettled(point, trials);
    if (point.save === undefined) return this.#fromView(point, this.#settled, trials, known);
    const before = this.input.points[point.between?.[0] ?? -1];
    const neighbours = [...(before ? [before] : []), ...(this.#bySave.get(point.save) ?? [])];
    return (
      this.#fromLikeSave(point, trials, known) ??
      this.#fromView(point, neighbours, trials, known) ??
      this.#fromFailingStretch(point, trials) ??
      this.#fromUnreadStretch(point, trials, known)
    );
  }

  #fromLikeSettled({ likeness, kill }: CrashPoint, trials: Trials): Inference | undefined {
    const tried = likeness ? (this.#byLikeness.get(likeness) ?? []).filter(({ stateId }) => trials.has(stateId)) : [];
    const model = tried.findLast((other) => other.kill.reached < kill.reached) ?? tried[0];
    return model && tried.length >= MOST_LIKE_SAVES ? { by: "a like save", from: model.stateId } : undefined;
  }

  #fromLikeSave(point: CrashPoint, trials: Trials, known: Inferences): Inference | undefined {
    const isSettled = ({ stateId }: CrashPoint) => trials.has(stateId) || STRETCHES.includes(known.get(stateId)?.by);
    const alike = point.likeness ? (this.#byLikeness.get(point.likeness) ?? []) : [];
    const model = alike.find((other) => isSettled(other) && this.#liesBetweenTheSame(point, other));
    if (!model) return undefined;
    const from = trials.has(model.stateId) ? model.stateId : (known.get(model.stateId)?.from ?? "");
    return { by: "a like save", from };
  }

  /** Whether restarts from the finished saves on both sides fared alike, as far as they have been judged. */
  #liesBetweenTheSame(one: CrashPoint, other: CrashPoint): boolean {
    return [0, 1].every((side) => {
      const [own, others] = [one, other].map(({ between }) => this.input.inspections[between?.[side] ?? -1]);
      return !own || !others || own.problem?.kind === others.problem?.kind;
    });
  }

  #fromView(point: CrashPoint, models: CrashPoint[], trials: Trials, known: Inferences): Inference | undefined {
    const { commandOn } = this.input;
    if (!this.#seesStates(trials)) return undefined;
    const model = models.find((other) => {
      const [run] = known.has(other.stateId) ? [] : (trials.get(other.stateId) ?? []);
      const isJudgedUnread = (path: string) => this.#isArtifact(path) && !run?.artifacts.get(path)?.written;
      const isSame = this.#viewOf(other, run)?.isSameOn(point.state, isJudgedUnread);
      return isSame && commandOn(other.state) === commandOn(point.state);
    });
    return model && { by: "what it reads", from: model.stateId };
  }

  /** A program that reaches its checkpoint by a path that is not traced would seem to do the same on every state. */
  #seesStates(trials: Trials): boolean {
    return this.input.points.some(
      (point) =>
        point.kill.save?.files.length &&
        this.#viewOf(point, trials.get(point.stateId)?.[0])?.isSameOn(EMPTY_STATE) === false,
    );
  }

  #viewOf({ state, stateId }: CrashPoint, run: Trace | undefined) {
    if (run?.footprint && !this.#views.has(stateId)) this.#views.set(stateId, viewOf(state, run.footprint));
    return run && this.#views.get(stateId);
  }

  /** Between two restarts that crash on one entry of the folder, any problem would be part of their finding. */
  #fromFailingStretch(point: CrashPoint, trials: Trials): Inference | undefined {
    const crashes = (other: CrashPoint | undefined) =>
      trials.get(other?.stateId ?? "")?.every(({ code, cutOff }) => code !== 0 && !cutOff);
    if (point.between?.some((index) => crashes(this.input.points[index]))) return undefined;
    const stretch = this.#stretchAround(point, trials);
    const [start] = stretch;
    const isOneEntry = new Set(stretch.map(entryOf)).size === 1;
    const isFailing = start && crashes(start) && crashes(stretch.at(-1)) && isOneEntry;
    return isFailing ? { by: "a failing stretch", from: start.stateId } : undefined;
  }

  /**
   * Between two restarts that did the same, and did no more than list the files in which the three states differ. Only a
   * name that comes and goes within the stretch could then lead a restart elsewhere.
   */
  #fromUnreadStretch(point: CrashPoint, trials: Trials, known: Inferences): Inference | undefined {
    const { commandOn } = this.input;
    const stretch = this.#stretchAround(point, trials);
    const [start] = stretch;
    const end = stretch.at(-1);
    if (!start || !end || !this.#seesStates(trials)) return undefined;
    const isInBoth = (path: string) => start.state.has(path) && end.state.has(path);
    const isInEither = (path: string) => start.state.has(path) || end.state.has(path);
    const isTransient = (path: string) => (point.state.has(path) ? !isInEither(path) : isInBoth(path));
    const deeds = [start, end].map((tried) => {
      const { stateId, state } = tried;
      const [run] = trials.get(stateId) ?? [];
      const isJudgedUnread = (path: string) => this.#isArtifact(path) && !run?.artifacts.get(path)?.written;
      const view = this.#viewOf(tried, run);
      const isUnread = view?.isSameButForListings(point.state, (path) => isTransient(path) || isJudgedUnread(path));
      return run && isUnread && commandOn(state) === commandOn(point.state) && deedsOf(run);
    });
    const from = known.get(start.stateId)?.from ?? start.stateId;
    return deeds[0] && deeds[0] === deeds[1] ? { by: "an unread stretch", from } : undefined;
  }

  /** The moments of its save from the nearest one that was tried before it to the nearest after it, if there are both. */
  #stretchAround(point: CrashPoint, trials: Trials): CrashPoint[] {
    const inSave = this.#bySave.get(point.save)?.filter((each) => each.circumstance === "a kill during a save") ?? [];
    const place = inSave.indexOf(point);
    const first = inSave.findLastIndex(({ stateId }, index) => index < place && trials.has(stateId));
    const last = inSave.findIndex(({ stateId }, index) => index > place && trials.has(stateId));
    return first < 0 || last < 0 ? [] : inSave.slice(first, last + 1);
  }
}

function deedsOf({ code, cutOff, read = [], footprint, curves }: Trace): string {
  // In a folder that it cleared, it read only what it had written there itself.
  const restored = read.filter((path) => !footprint?.cleared?.some((folder) => path.startsWith(`${folder}/`)));
  return JSON.stringify([code, cutOff, restored, curves.map(({ points }) => points.map(({ position }) => position))]);
}

export const entryOf = ({ moment }: CrashPoint): string | undefined =>
  "path" in moment ? patternOf(moment.path).split("/")[0] : "";

/** The inspections, with that of its model in the place of each point that has none of its own. */
export function withStandIns(points: readonly CrashPoint[], { inspections }: Judgement, inferences: Inferences) {
  const byState = new Map<string, Inspection>();
  for (const [index, inspection] of inspections.entries()) {
    const { stateId } = points[index] as CrashPoint;
    if (inspection && !byState.get(stateId)?.problem) byState.set(stateId, inspection);
  }
  return points.map(({ stateId }, index) => inspections[index] ?? byState.get(inferences.get(stateId)?.from ?? ""));
}
