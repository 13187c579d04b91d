// Does it end with the same files? Those that the user names, and the model that a job ships.
import { patternOf } from "../../base/names.ts";
import type { EventOf } from "../../history/events.ts";
import type { Trace } from "../../history/trace.ts";
import type { ArtifactDiffers } from "../problem.ts";
import { compareKeys, isTelling } from "../state/keys.ts";
import { type Answer, type Answered, type Resume, type Source, unknown } from "./answer.ts";

type Artifact = EventOf<"artifact">;

export const compareArtifacts: Source = (resume, earlier) => {
  const { run, expectation } = resume;
  if (run.wasKilled || expectation.invariants) return [];
  const written = [...expectation.reference.artifacts.values()].filter(({ written }) => written);
  return written.flatMap((wanted) =>
    answersOn(wanted, resume, earlier).map((answer) => ({ ...answer, path: wanted.path })),
  );
};

function answersOn(wanted: Artifact, resume: Resume, earlier: Answered[]): Answer[] {
  const { run, kill, expectation } = resume;
  const { reference, second, comparison, unsteadyArtifacts } = expectation;
  const { path, isShipped } = wanted;
  const wrong = (how: ArtifactDiffers["how"], keys?: string[], isUnmeasured?: boolean): Answer[] => [
    { is: "different", problem: { kind: "diverged", subject: "artifact", path, how, keys }, isUnmeasured },
  ];
  if (comparison.ignore.includes(path) || (comparison.metrics && isShipped)) return [unknown("ignored")];
  const got = run.artifacts.get(path);
  const hasTensors = wanted.values?.some(({ kind }) => kind === "tensor") ?? false;
  if (!got || (!got.written && !got.inState)) {
    const isRenamed = (other: string) => patternOf(other) === patternOf(path) && !reference.artifacts.has(other);
    if (isShipped && [...run.artifacts.keys()].some(isRenamed)) return [unknown("another name")];
    if (run.unread.some((file) => path.startsWith(file.path))) return [];
    // Any other file outside the checkpoint that was finished before the kill need not be written again.
    const isOwed = isShipped || (!kill.isCleanUp && (wanted.inState || wanted.at >= kill.at));
    return isOwed ? wrong(got ? "stale" : "missing") : [];
  }
  // What a killed attempt had written by then says only that there must be such a file.
  if (reference.wasKilled) return [];
  if (got.digest === wanted.digest) return [{ is: "same", isLearned: got.written && (!isShipped || hasTensors) }];

  const isSeeded =
    resume.apart !== "allowed" && resume.apart !== "changed" && second?.artifacts.get(path)?.digest === wanted.digest;
  const apart = isSeeded ? undefined : resume.apart;
  const isUnsteady = unsteadyArtifacts.has(path);
  if (!got.written && !apart && !isUnsteady) return wrong("stale");
  if (!isShipped && !isUnsteady && !hasTensors)
    return apart ? [unknown(apart)] : wrong("differs", undefined, !isSeeded);

  // A log that is shipped beside the model has only the restart's lines.
  const values = wanted.values?.filter(({ kind }) => kind !== "logged" || !isShipped) ?? [];
  const compared = compareKeys({ path, wanted: values, got: got.values ?? [] }, { ...resume, apart }, earlier);
  const telling = compared.wrong.filter(isTelling);
  const isUnmeasured = telling.some((key) => key.isUnmeasured);
  if (isUnmeasured && telling.every(({ value }) => value.kind === "bytes"))
    return [unknown("may be a clock", { stopsPass: true, isUnmeasured })];
  if (telling.length > 0) return wrong("differs", telling.map(({ value }) => value.name).filter(Boolean), isUnmeasured);
  if (apart && isAmongSaves(wanted, reference))
    return isAmongSaves(got, run) || run.inside.saves.size === 0
      ? [{ is: "same", isLearned: false }]
      : [unknown("unlike its saves", { stopsPass: true })];
  return [compared.same ?? unknown(apart ?? "unsteady"), ...compared.leftOut];
}

/** With another seed the weights are others, but a model that one run takes from its last save, the next must too. */
function isAmongSaves({ values = [] }: Artifact, { inside }: Trace): boolean {
  const saved = new Set([...inside.saves.values()].flat().map(({ digest }) => digest));
  const numbers = values.filter(({ kind }) => kind === "tensor" || kind === "float");
  return numbers.length > 0 && numbers.every(({ digest }) => saved.has(digest));
}
