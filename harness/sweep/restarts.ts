import { agreementOf } from "../judge/reference.ts";
import { inspectRestart, type Outcome, type Reference } from "../judge/restart.ts";
import { withMissing } from "./artifacts.ts";
import type { CrashPoint } from "./crash-points.ts";
import { type Judged, markLostWork } from "./lost-work.ts";

/** Somewhere to restart the program: this machine, or SageMaker. */
export interface Restarter {
  jobs: number;
  /** About how long one restart takes. */
  seconds: number;
  /** How many more it may start. */
  left: number;
  /** With `confirming`, as a user would start it: cold and untraced. */
  restart(point: CrashPoint, confirming: boolean): Promise<Outcome>;
}

export interface Group {
  id: string;
  members: CrashPoint[];
  /** The member that showed it again, cold and alone. */
  witness?: CrashPoint;
}

const EXTRA_REFERENCES = 5;

/** The restarts of a sweep, and what they add up to. */
export class Restarts {
  readonly outcomes = new Map<CrashPoint, Outcome>();
  unsteady: string[];
  reference: Reference;
  /** What each point showed when it was last run cold, if the run before that showed the same. */
  readonly #confirmed = new Map<CrashPoint, string>();
  readonly #coldRuns = new Map<CrashPoint, number>();

  constructor(
    readonly restarter: Restarter,
    private readonly undisturbed: Outcome[],
    dialect: Reference["dialect"],
    private readonly ignored: string[],
  ) {
    ({ reference: this.reference, unsteady: this.unsteady } = agreementOf(undisturbed, dialect, ignored));
  }

  judge(): Map<CrashPoint, Judged> {
    const { reference } = this;
    const judged = new Map<CrashPoint, Judged>();
    for (const [point, outcome] of this.outcomes) {
      const artifacts = point.isCleanUp ? outcome.artifacts : withMissing(outcome.artifacts, reference.artifacts);
      judged.set(point, { outcome, ...inspectRestart({ ...outcome, artifacts }, reference, point.isFinished) });
    }
    markLostWork(judged, reference);
    return judged;
  }

  /** Runs suspects again, cold and alone, until each group has a witness or no member left. So contention is never a finding. */
  async confirm(points: CrashPoint[], start: CrashPoint, onSuspect: (id: string) => void): Promise<Group[]> {
    for (;;) {
      const judged = this.judge();
      const groups = groupsOf(points, judged);
      for (const group of groups)
        group.witness = group.members.find((point) => this.#confirmed.get(point) === signatureOf(judged.get(point)));
      const open = groups.find(({ witness, members }) => !witness && members.some((point) => this.#mayRunAgain(point)));
      const suspect = open?.members.find((point) => this.#mayRunAgain(point));
      if (!open || !suspect || this.restarter.left < 1) return groups;

      const needsMoreReferences =
        judged.get(suspect)?.problem?.kind === "diverged" &&
        this.unsteady.length > 0 &&
        this.undisturbed.length < 2 + EXTRA_REFERENCES;
      if (needsMoreReferences) {
        this.undisturbed.push(await this.restarter.restart(start, false));
        ({ reference: this.reference, unsteady: this.unsteady } = agreementOf(
          this.undisturbed,
          this.reference.dialect,
          this.ignored,
        ));
        continue;
      }
      onSuspect(open.id);
      const reads = this.outcomes.get(suspect)?.reads;
      this.outcomes.set(suspect, { ...(await this.restarter.restart(suspect, true)), reads });
      this.#coldRuns.set(suspect, (this.#coldRuns.get(suspect) ?? 0) + 1);
      const signature = signatureOf(this.judge().get(suspect));
      if (signature === signatureOf(judged.get(suspect))) this.#confirmed.set(suspect, signature);
    }
  }

  /** A problem that looks different each time is given up on. */
  #mayRunAgain(point: CrashPoint): boolean {
    return (this.#coldRuns.get(point) ?? 0) < 2;
  }
}

const signatureOf = (judged: Judged | undefined) =>
  `${judged?.problem?.kind} ${judged?.problem?.metric} ${judged?.problem?.differsAt}`;

/** What any kill brings about also shows at the rarer moments, and is one finding with them. */
function groupsOf(points: CrashPoint[], judged: Map<CrashPoint, Judged>): Group[] {
  const suspects = points.flatMap((point) => {
    const kind = judged.get(point)?.problem?.kind;
    return kind ? [{ point, kind }] : [];
  });
  const isCommon = ({ point }: (typeof suspects)[number]) => point.circumstance === "any kill";
  // The best witness is the plainest moment that is not in the first save.
  const plainness = (suspect: (typeof suspects)[number]) =>
    2 * Number(!isCommon(suspect)) + Number(!isCommon(suspect) && suspect.point.saves.length === 0);
  const groups = new Map<string, Group>();
  const disagreeing = new Set(
    suspects.flatMap(({ point, kind }) => (kind === "ranks-disagree" ? [point.circumstance] : [])),
  );
  // Ranks that disagree also hang or fail while they wait for each other.
  const isSymptom = ({ point, kind }: (typeof suspects)[number]) =>
    disagreeing.has(point.circumstance) && (kind === "hang" || kind === "restart-failed");
  for (const suspect of suspects.toSorted(
    (a, b) => Number(isSymptom(a)) - Number(isSymptom(b)) || plainness(a) - plainness(b),
  )) {
    const [{ point }, kind] = [suspect, isSymptom(suspect) ? "ranks-disagree" : suspect.kind];
    const common = `${kind} after any kill`;
    const id = groups.has(common) ? common : `${kind} after ${point.circumstance}`;
    if (!groups.has(id)) groups.set(id, { id, members: [] });
    groups.get(id)?.members.push(point);
  }
  return [...groups.values()];
}
