// What `python/site/spotcheck_diagnosis` noted of one process, as it stepped through the program's lines.
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";

export interface Argument {
  keyword: string | null;
  text: string;
  line: number;
  /** Its class in Python's `ast`. */
  kind: string;
}

export interface Call {
  function: string;
  line: number;
  arguments: Argument[];
}

/** A dict, or a call with keywords. Further entries can go after `item`, which stands on that line. */
export interface Mapping {
  keys: string[];
  function: string | null;
  item: string;
  line: number;
}

export interface Statement {
  file: string;
  line: number;
  /** Its last line, or that of its block. */
  end: number;
  /** The function that it is in, if any. */
  scope: string;
  kind: string;
  text: string;
  target: string | null;
  /** A function's variable is `function:name`, and an attribute or a key of anything is `.name`. */
  reads: string[];
  writes: string[];
  calls: Call[];
  /** `alike` are the file's others with the same keys and mostly the same values, whether they ran or not. */
  mappings: (Mapping & { alike: (Mapping & { scope: string })[] })[];
  /** Those around it in its function, the innermost first. `test` is what an `if` found true. */
  blocks: { line: number; end: number; isLoop: boolean; test: string | null }[];
}

export interface Frame {
  file: string;
  line: number;
  statement?: Statement;
}

export interface LibraryFrame {
  file: string;
  line: number;
  module: string;
  function: string;
}

/** A stack: the user's frames, and those of the library that the last of them called. The outermost come first. */
export interface Site {
  frames: Frame[];
  library: LibraryFrame[];
  /** How it was come to: nothing or a number for a line, or else the event. */
  detail: string;
}

/** Some numbers as they would be found in a save. */
export interface Content {
  mark: string;
  /** It would not be found by chance. */
  isDistinct: boolean;
  sample: number[];
}

export interface Value {
  digest: string;
  contents: Content[];
  /** With its library, as in `collections.deque`. */
  class: string;
  /** An array's type of number. */
  type?: string;
  count?: number;
  /** A container's mark, had it been saved as one array. */
  stacked?: string | null;
}

export type PlaceKind =
  | "parameter"
  | "buffer"
  | "unsaved buffer"
  | "trains"
  | "mode"
  | "optimizer state"
  | "setting"
  | "rate"
  | "schedule"
  | "scaler"
  | "generator"
  | "key"
  | "iterator"
  | "array"
  | "container"
  | "number"
  | "text"
  | "strays"
  | "part";

export interface Place {
  /** As the program would write it, after `function:` for a function's variable. What no variable holds is in `<>`. */
  name: string;
  kind: PlaceKind;
  /** The object whose `state_dict` would hold it. */
  owner: string | null;
  /** From its variable down to itself. What cannot be changed has the method that `copiesBy` with a change. */
  path: { name: string; key: string | number | null; class: string; copiesBy: string | null }[];
}

/** A track stays with a value through a change of name. One that is gone has no digest. */
type Change = [track: number, name: string, digest: string | null, kind?: string];

export interface Loader {
  dataset: number;
  /** Given by its iterator: how many batches it has given in this epoch. */
  taken?: number;
  name?: string | null;
  workers?: number;
  keepsWorkers?: boolean;
  isShuffled?: boolean;
  hasGenerator?: boolean;
}

/** The moment before a line runs. It has `changes` if the program's values were looked at then. */
export interface Step {
  site: Site;
  at: number;
  changes?: Change[];
  loader?: Loader | null;
  /** Set for a look just before an update that lies outside the window. */
  update?: number;
  /** The statements that ran after it, outside any window. */
  ranAfter: Statement[];
}

export interface FileUse {
  does: "read" | "write" | "append" | "rename" | "delete" | "make folder" | "list";
  path: string;
  site: Site;
  at: number;
  /** Its place among the arguments, where the user's line gave it to a library's function. */
  parameter: number | null;
  isBackground: boolean;
  /** The index of the step that it lies in, if a window was open. */
  step?: number;
}

export interface Notes {
  rank: number;
  steps: Step[];
  files: FileUse[];
  places: Map<string, Place>;
  values: Map<string, Value>;
  /** Each that ran at all. */
  statements: Statement[];
  /** Where the last exception that reached the program's outermost frame was raised. */
  exception?: Site;
  handlers: Map<string, Site>;
  /** By file and function: what it calls the objects that have their names further out. */
  aliases: Map<string, Record<string, string>>;
  /** The global generators that moved between its writes. */
  drawn: Set<string>;
  /** The values that it was given from another run. */
  repaired: Set<string>;
  /** The first error that kept a step from being noted. */
  failure?: string;
}

export const statementOf = (site: Site | undefined): Statement | undefined => site?.frames.at(-1)?.statement;

/** For a statement that ran outside any window, where its callers were not noted. */
export const siteOf = (statement: Statement): Site => ({
  frames: [{ ...statement, statement }],
  library: [],
  detail: "",
});

/** One for each process that noted anything. */
export async function readNotes(folder: string): Promise<Notes[]> {
  const names = (await readdir(folder)).filter((name) => name.endsWith(".jsonl"));
  return Promise.all(names.map(async (name) => notesIn(await readFile(join(folder, name), "utf8"))));
}

const NO_SITE: Site = { frames: [], library: [], detail: "" };

function notesIn(text: string): Notes {
  const notes: Notes = {
    ...{ rank: 0, steps: [], files: [], statements: [] },
    ...{
      places: new Map(),
      values: new Map(),
      handlers: new Map(),
      aliases: new Map(),
      repaired: new Set(),
      drawn: new Set(),
    },
  };
  const sites: Site[] = [];
  // A kill may have cut the last line short.
  for (const line of text.split("\n").slice(0, -1)) {
    const { note, ...fields } = JSON.parse(line);
    const site = sites[fields.site] ?? NO_SITE;
    const withStatement = (frame: { statement: number }) => ({
      ...frame,
      statement: notes.statements[frame.statement],
    });
    notes.rank = fields.rank ?? notes.rank;
    if (note === "statement") notes.statements.push(fields);
    else if (note === "site") sites.push({ ...fields, frames: fields.frames.map(withStatement) });
    else if (note === "place") notes.places.set(fields.name, fields);
    else if (note === "value") notes.values.set(fields.digest, fields);
    else if (note === "step" || note === "moment") notes.steps.push({ at: 0, ...fields, site, ranAfter: [] });
    else if (note === "ran") notes.steps.at(-1)?.ranAfter.push(notes.statements[fields.statement] as Statement);
    else if (note === "file")
      notes.files.push({ ...fields, site, step: fields.isOpen ? notes.steps.length - 1 : undefined });
    else if (note === "exception") notes.exception = site;
    else if (note === "handler") notes.handlers.set(fields.signal, site);
    else if (note === "aliases")
      notes.aliases.set(fields.scope, { ...notes.aliases.get(fields.scope), ...fields.aliases });
    else if (note === "failure") notes.failure ??= fields.reason;
    else if (note === "drawn") notes.drawn.add(fields.name);
    else if (note === "repaired") notes.repaired.add(fields.name);
  }
  return notes;
}

/** A place's name without its function, or the marks of one that no variable holds. */
export const shownName = (name: string): string => name.replace(/^[\w<>]+:/, "").replace(/^<([\w.]+)>/, "$1");
