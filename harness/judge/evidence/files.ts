// Are its metric files whole, and could every file be read?
import { type Source, unknown } from "./answer.ts";

export const compareFiles: Source = ({ run, pairings, kill, expectation }) => {
  const { reference, comparison, hasFixedLines } = expectation;
  const isIgnored = (path: string) => comparison.ignore.includes(path);
  const unread = [...reference.unread, ...run.unread].map(({ path, because, detail }) =>
    isIgnored(path) ? unknown("ignored", { path }) : unknown("unread", { path, detail, because, stopsPass: true }),
  );

  // A restart that ran to its end has written again each row from after its save, unless its rows fall on other steps.
  const keepsRhythm = hasFixedLines && !run.wasKilled && pairings.every(({ alignment }) => !alignment.hasOtherRhythm);
  const goesOn = pairings[0]?.alignment.pickUp !== 0 && !kill.isCleanUp;
  const lost = run.rowsGone.find(({ file, index }) => goesOn && (index === 0 || keepsRhythm) && !isIgnored(file));
  if (!lost) return unread;
  const { file, had, count, counters } = lost;
  return [{ is: "different", problem: { kind: "lost-log", file, had, count, counters } }, ...unread];
};
