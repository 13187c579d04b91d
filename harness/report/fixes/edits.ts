// The steps of a fix, and their words. Line numbers are those of the program as it was swept.
import type { Statement } from "../../sweep/diagnose/notes.ts";
import type { Scene } from "../../sweep/diagnose/scene.ts";

/** Whole statements. Code that is added beside them is indented as the first is. */
export type Lines = Pick<Statement, "file" | "line" | "end">;

export type Edit =
  | { do: "add"; where: "before" | "after"; at: Lines; code: string }
  | { do: "change"; at: Pick<Lines, "file" | "line">; from: string; to: string }
  | { do: "move"; what: Lines; before: Lines }
  /** What cannot be spelled out for this program. */
  | { do: "say"; advice: string };

export const say = (advice: string): Edit[] => [{ do: "say", advice }];
export const addBefore = (at: Lines, code: string): Edit => ({ do: "add", where: "before", at, code });
export const addAfter = (at: Lines, code: string): Edit => ({ do: "add", where: "after", at, code });

export const indented = (code: string): string => code.replace(/^(?=.)/gm, "    ");

/** Nothing, if the text does not stand on one line. */
export function change({ file, line, text }: Statement, from: string, to: string): Edit[] | undefined {
  const offset = text.split("\n").findIndex((each) => each.includes(from));
  return offset < 0 ? undefined : [{ do: "change", at: { file, line: line + offset }, from, to }];
}

/** The statement itself, or the block around it that is not inside any other. */
export const outermost = (statement: Statement): Lines => ({ ...statement, ...statement.blocks.at(-1) });

/** What a file calls a module, with the import that it lacks for that. */
export function moduleIn({ savers, restarts }: Scene, file: string, module: string): { name: string; edits: Edit[] } {
  const imports = [...savers, ...restarts]
    .flatMap(({ statements }) => statements)
    .filter((each) => each.file === file && /^Import/.test(each.kind) && !each.scope && each.blocks.length === 0);
  const spelling = new RegExp(`(?:^import|,) ${module}(?: as (\\w+)|(?:\\.[\\w.]+)?(?=,|\\s*(?:#|$)))`);
  const [found] = imports.flatMap(({ kind, text }) =>
    kind === "Import" && spelling.exec(text) ? [spelling.exec(text)] : [],
  );
  if (found) return { name: found[1] ?? module, edits: [] };
  const [first] = imports.filter(({ text }) => !text.includes("__future__")).sort((a, b) => a.line - b.line);
  return { name: module, edits: [addBefore(first ?? { file, line: 1, end: 1 }, `import ${module}`)] };
}

/** `main` is the file that needs no naming. */
export function describeEdits(edits: Edit[], { nameOf }: Scene, main: string | undefined): string {
  const where = ({ file, line, end = line }: Pick<Lines, "file" | "line"> & { end?: number }) =>
    `${end > line ? `lines ${line}-${end}` : `line ${line}`}${nameOf(file) === main ? "" : ` of ${nameOf(file)}`}`;
  const steps = merged(edits).map((edit) => {
    switch (edit.do) {
      case "add": {
        const place = edit.where === "before" ? where({ ...edit.at, end: edit.at.line }) : where(edit.at);
        return `${edit.where} ${place}, add:${edit.code.includes("\n") ? `\n${indented(edit.code)}` : ` ${edit.code}`}`;
      }
      case "change":
        return `in ${where({ file: edit.at.file, line: edit.at.line })}, change \`${edit.from}\` to \`${edit.to}\``;
      case "move":
        return `move ${where(edit.what)} to before ${where({ ...edit.before, end: edit.before.line })}`;
      default:
        return edit.advice;
    }
  });
  return steps.join("\n");
}

/** Several losses may add to one dict, or after one line. They are given in the order of the file. */
function merged(edits: Edit[]): Edit[] {
  const all: Edit[] = [];
  for (const edit of new Map(edits.map((each) => [JSON.stringify(each), each])).values()) {
    const isAt = (other: Edit) =>
      "at" in other && "at" in edit && other.at.file === edit.at.file && other.at.line === edit.at.line;
    const added = all.find(
      (other) => isAt(other) && other.do === "add" && edit.do === "add" && other.where === edit.where,
    );
    const changed = all.find(
      (other) => isAt(other) && other.do === "change" && edit.do === "change" && other.from === edit.from,
    );
    if (added?.do === "add" && edit.do === "add") added.code += `\n${edit.code}`;
    else if (changed?.do === "change" && edit.do === "change" && edit.to.startsWith(edit.from))
      changed.to += edit.to.slice(edit.from.length);
    else all.push({ ...edit });
  }
  const lineOf = (edit: Edit) =>
    edit.do === "say" ? Number.MAX_SAFE_INTEGER : edit.do === "move" ? edit.what.line : edit.at.line;
  return all.sort((a, b) => lineOf(a) - lineOf(b));
}
