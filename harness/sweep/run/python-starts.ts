import { readFileSync, writeFileSync } from "node:fs";
import { delimiter } from "node:path";
import { PROBE_FOLDER } from "../../hosts/probe.ts";

export interface PythonStart {
  python: string;
  /** A script, or `-m` and a module. */
  program: string[];
  /** The variables that the shell or launcher set for it. */
  env: NodeJS.ProcessEnv;
}

/** Learns which Pythons a shell or a launcher starts, from the lines that python/site/spotcheck_fork_client.py writes. */
export class PythonStarts {
  #given?: NodeJS.ProcessEnv;

  constructor(private readonly file: string) {}

  /** The variables of a run that is to tell of them. */
  noting(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    writeFileSync(this.file, "");
    this.#given = { ...env, SPOTCHECK_PYTHON_STARTS: this.file };
    return this.#given;
  }

  /**
   * The one that has run for longest of those that no other Python started, and then those below it. Helpers that
   * prepare the data or upload the model come before and after it.
   */
  longest(): PythonStart[] {
    const given = this.#given;
    if (!given) return [];
    const lines = readFileSync(this.file, "utf8").split("\n").slice(0, -1);
    const all: (PythonStart & { isNested: boolean; at: number })[] = lines.map((line) => JSON.parse(line));
    const outermost = all.filter(({ isNested }) => !isNested);
    const ends = [...outermost.slice(1).map(({ at }) => at), Date.now()];
    const spans = outermost.map((start, index) => ({ start, end: ends[index] ?? 0 }));
    const [longest] = spans.sort((a, b) => b.end - b.start.at - (a.end - a.start.at));
    if (!longest) return [];
    const { start, end } = longest;
    const below = all.filter(({ isNested, at }) => isNested && at >= start.at && at <= end);
    const env = changesIn(start.env, given);
    return [start, ...below].map(({ program }) => ({ python: start.python, program, env }));
  }
}

function changesIn(env: NodeJS.ProcessEnv, given: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const changed = Object.entries(env).filter(
    ([name, value]) => value !== given[name] && !name.startsWith("SPOTCHECK_"),
  );
  const withoutProbe = (path = "") => path.split(delimiter).filter((each) => each !== PROBE_FOLDER);
  return Object.fromEntries(
    changed.map(([name, value]) => [name, name === "PYTHONPATH" ? withoutProbe(value).join(delimiter) : value]),
  );
}
