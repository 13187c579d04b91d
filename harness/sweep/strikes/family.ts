// Which of a run's processes are the program, and which only started it. No name tells: a launcher may be Python too.
import { groupBy } from "../../base/group-by.ts";
import { patternOf } from "../../base/names.ts";
import { commandOf, processesLedBy, variablesOf } from "../../hosts/process-table.ts";
import type { HeldCall, RunControl } from "../../hosts/runner.ts";

const RANK_VARIABLES = ["RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];

/** The processes of a run at one moment. */
export class Family {
  readonly #parents: Map<number, number>;

  constructor({ supervisor }: Pick<RunControl, "supervisor">) {
    const members = processesLedBy(supervisor).filter(({ pid }) => pid !== supervisor);
    this.#parents = new Map(members.map(({ pid, parent }) => [pid, parent]));
  }

  get all(): number[] {
    return [...this.#parents.keys()];
  }

  has(pid: number): boolean {
    return this.#parents.has(pid);
  }

  /** The outermost first. */
  ancestorsOf(pid: number): number[] {
    const parent = this.#parents.get(pid) ?? 0;
    return this.has(parent) ? [...this.ancestorsOf(parent), parent] : [];
  }

  /** The process, and those that were started as it was: the ranks that neither print nor save. */
  peersOf(pid: number): number[] {
    const kindOf = (each: number) => `${this.ancestorsOf(each).length} ${patternOf(String(commandOf(each)))}`;
    const kind = kindOf(pid);
    return this.all.filter((each) => kindOf(each) === kind);
  }

  /** In the order of their ranks. There are none unless one of the callers is among several. */
  ranksAmong(callers: Iterable<number>): number[] {
    const groups = [...callers]
      .filter((pid) => this.has(pid))
      .sort((a, b) => this.ancestorsOf(a).length - this.ancestorsOf(b).length)
      .map((pid) => [...this.peersOf(pid), ...this.#ranksStartedBy(pid)])
      .filter((group) => group.length > 1);
    // A launcher may print too, and then has no rank of its own where those below it do.
    const isNumbered = (group: number[]) => groupBy(group, rankOf).size === group.length;
    const ranks = groups.findLast(isNumbered) ?? groups[0] ?? [];
    return ranks.sort((a, b) => (rankOf(a) ?? 0) - (rankOf(b) ?? 0) || a - b);
  }

  /** Lightning's first rank starts the others itself, from its own command. */
  #ranksStartedBy(pid: number): number[] {
    const children = this.all.filter((each) => this.#parents.get(each) === pid);
    const ranks = children.filter((child) => rankOf(child) !== rankOf(pid));
    return ranks.some((child) => rankOf(child) === 0) ? [] : ranks;
  }
}

/** Tells which rank each process belongs to. They are looked for when that is first asked. */
export class Ranks {
  #found?: number[];
  readonly #ofProcess = new Map<number, number>();

  constructor(
    private readonly run: Pick<RunControl, "supervisor">,
    private readonly callers: ReadonlySet<number>,
  ) {}

  get all(): number[] {
    if (!this.#found?.length) this.#found = new Family(this.run).ranksAmong(this.callers);
    return this.#found;
  }

  of({ process = 0 }: HeldCall): number | undefined {
    if (!this.#ofProcess.has(process)) {
      const line = [...new Family(this.run).ancestorsOf(process), process];
      const ranks = this.all;
      this.#ofProcess.set(process, ranks.indexOf(line.findLast((pid) => ranks.includes(pid)) ?? 0));
    }
    const rank = this.#ofProcess.get(process) as number;
    return rank < 0 ? undefined : rank;
  }
}

function rankOf(pid: number): number | undefined {
  const variables = variablesOf(pid);
  const [given] = RANK_VARIABLES.flatMap((name) => variables.find((each) => each.startsWith(`${name}=`)) ?? []);
  return given === undefined ? undefined : Number(given.split("=")[1]);
}
