/** How Node opens a warning. The number is the process's id. */
const OPENING = /^\(node:\d+\) /;

export const opensNodeWarning = (line: string): boolean => OPENING.test(line);

/**
 * Has this process print each of Node's warnings as one line. Where its output is a job's log, the later lines of a
 * warning could not be told from the program's own.
 */
export function printWarningsAsLines(print: (line: string) => void): void {
  process.removeAllListeners("warning");
  process.on("warning", ({ name, message }) => print(`(node:${process.pid}) ${name}: ${message.replace(/\s+/g, " ")}`));
}
