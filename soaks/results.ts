import type { Ran } from "./workshop.ts";

/** Prints one line of a soak. Any problem fails the command, but the soak goes on. */
export function conclude(line: string, ...problems: (string | false | undefined)[]): void {
  const real = problems.filter(Boolean);
  console.log(`${real.length > 0 ? "FAIL" : "ok  "} ${line}`);
  for (const problem of real) console.log(String(problem).replace(/^/gm, "       "));
  if (real.length > 0) process.exitCode = 1;
}

export const cost = ({ seconds, megabytes }: Ran): string => `${seconds.toFixed(1)} s, ${megabytes} MB`;

/** A trace of spotcheck's own is never a clear answer. */
export function unless({ output, code }: Ran, expected: RegExp): string | false {
  const isClear = expected.test(output) && !/^\s+at .*(node:|\.js:)/m.test(output) && typeof code === "number";
  return !isClear && `Expected ${expected}, but it ended with ${code}:\n${output.slice(-1500)}`;
}
