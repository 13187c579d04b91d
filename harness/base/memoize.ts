/** For data that never changes. A result is kept for as long as its subject lives. */
export function memoize<Subject extends object, Result>(work: (subject: Subject) => Result) {
  const results = new WeakMap<Subject, Result>();
  return (subject: Subject): Result => {
    if (!results.has(subject)) results.set(subject, work(subject));
    return results.get(subject) as Result;
  };
}
