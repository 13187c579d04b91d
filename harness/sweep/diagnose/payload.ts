// The statements that put a checkpoint's file together and take it apart. They are known by the keys that they spell.
import type { Joined, Side } from "./join.ts";
import { type Site, type Statement, siteOf, statementOf } from "./notes.ts";
import type { Scene } from "./scene.ts";

export interface Payload {
  site: Site;
  step: number;
  statement: Statement;
  mapping: Statement["mappings"][number];
}

export interface Unpacking {
  site: Site;
  step: number;
  statement: Statement;
  /** What the program calls the loaded dict. */
  holder: string;
  /** It is the load itself. What follows may expect no further key, as a dataclass does. */
  isLoad?: boolean;
}

function statementsRun({ timeline }: Side, first: number, last: number) {
  return timeline.notes.steps.slice(first, last + 1).flatMap(({ site }, turn) => {
    const statement = /^\d*$/.test(site.detail) && statementOf(site);
    return statement ? { site, statement, step: first + turn } : [];
  });
}

/** The one with the most of these keys, if most of its own are among them. Of equals, the last is nearest to the file. */
function mappingIn(run: ReturnType<typeof statementsRun>, keys: string[]): Payload | undefined {
  const sharedBy = ({ mapping }: Payload) => mapping.keys.filter((key) => keys.includes(key)).length;
  return run
    .flatMap((each) => each.statement.mappings.map((mapping) => ({ ...each, mapping })))
    .filter((each) => 2 * sharedBy(each) >= Math.max(1, each.mapping.keys.length))
    .sort((a, b) => sharedBy(b) - sharedBy(a) || b.step - a.step)[0];
}

/** Of whichever rank saves. A program with no updates has its window opened by the write, after its dict was made. */
export function payloadOf({ saved, joins }: Scene, path: string): Payload | undefined {
  const keys = saved?.topKeysOf(path) ?? [];
  const found = joins.flatMap(({ saver }) => {
    const outside = saver.timeline.notes.statements.map((statement) => ({
      site: siteOf(statement),
      statement,
      step: saver.first,
    }));
    const inWindow = mappingIn(statementsRun(saver, saver.first, saver.seam), keys);
    return inWindow ?? (saver.seam === saver.join ? mappingIn(outside, keys) : undefined) ?? [];
  });
  return found[0];
}

/** Orbax and distributed checkpoints load only what they are shown the shape of. */
export function templateOf({ saved }: Scene, { restart }: Joined, path: string): Payload | undefined {
  return mappingIn(statementsRun(restart, restart.first, restart.join), saved?.topKeysOf(path) ?? []);
}

/** Each statement of the restart that takes one of the file's keys out of what it loaded. */
export function unpackingsOf({ saved, wholePathOf }: Scene, { restart }: Joined, path: string): Unpacking[] {
  const keys = saved?.topKeysOf(path) ?? [];
  const run = statementsRun(restart, restart.first, restart.join - 1);
  const taking = run.flatMap((each) => {
    const taken = [
      ...each.statement.text.matchAll(/(?<![\w.\])])([A-Za-z_][\w.]*?)(?:\[|\.get\(|\.pop\()["']([^"']+)["']/g),
    ];
    const isTaken = ([, , key = ""]: string[]) => keys.includes(key);
    const [, holder] = taken.find(isTaken) ?? [];
    const isSaving = each.statement.mappings.some(
      (mapping) => mapping.keys.filter((key) => keys.includes(key)).length > 1,
    );
    return holder && !isSaving && each.statement.kind !== "If" ? { ...each, holder } : [];
  });
  const read = restart.timeline.notes.files.find((use) => use.does === "read" && use.path === wholePathOf(path));
  const isLoad = ({ step, statement: { target, calls } }: (typeof run)[number]) =>
    step >= (read?.step ?? Infinity) - 1 &&
    /^\w+$/.test(target ?? "") &&
    calls.some((call) => /\bloads?$/.test(call.function));
  const load = run.find(isLoad);
  return taking.length > 0 || !load ? taking : [{ ...load, holder: load.statement.target as string, isLoad: true }];
}

export const unpackingOf = (scene: Scene, joined: Joined, path: string): Unpacking | undefined =>
  unpackingsOf(scene, joined, path).at(-1);
