// Adds a lost thing to the program's own save and to its own load.
import type { Held } from "../../sweep/diagnose/in-saves.ts";
import { loopsAtJoin } from "../../sweep/diagnose/loops.ts";
import type { Loss } from "../../sweep/diagnose/losses.ts";
import { type Mapping, type Site, type Statement, statementOf } from "../../sweep/diagnose/notes.ts";
import {
  type Payload,
  payloadOf,
  templateOf,
  type Unpacking,
  unpackingOf,
  unpackingsOf,
} from "../../sweep/diagnose/payload.ts";
import { librariesOf, mainFileOf, readerOf, type Scene, writerOf } from "../../sweep/diagnose/scene.ts";
import { addAfter, addBefore, change, type Edit, indented, type Lines, say } from "./edits.ts";
import { type Format, keyFor, type Spelling, spellingOf } from "./spelling.ts";

export const formatOf = (path: string): Format =>
  path.endsWith(".npz") ? "npz" : path.endsWith(".json") ? "json" : "objects";

/** The frame of a stack that lies in the same function as this statement. */
export function frameBeside({ file, scope }: Statement, site: Site | undefined): Statement | undefined {
  return site?.frames.findLast(({ statement }) => statement?.file === file && statement.scope === scope)?.statement;
}

/** A class's constructor takes no further keyword, so the entry is then added to what is made of that. */
export function entryIn(
  { mapping, statement }: { mapping: Mapping; statement: Statement },
  key: string,
  value: string,
  write?: Statement,
): Edit[] | undefined {
  const { item, line, function: called } = mapping;
  if (!called || /\b(\w*[dD]ict|savez\w*|Composite)$/.test(called))
    return [
      {
        do: "change",
        at: { file: statement.file, line },
        from: item,
        to: `${item}, ${called ? `${key}=` : `"${key}": `}${value}`,
      },
    ];
  const call =
    write?.scope === statement.scope ? write.calls.find((each) => /(save|dump)$/.test(each.function)) : undefined;
  const from = `${call?.function}(${call?.arguments[0]?.text}`;
  return write && call && change(write, from, `${call.function}({**${call.arguments[0]?.text}, "${key}": ${value}}`);
}

/** The load will need the key in every save, such as one that is made only on a signal. `value` holds in this function. */
export function entriesInOtherSaves(payload: Payload, scene: Scene, key: string, value?: string): Edit[] {
  const { mapping, statement } = payload;
  const templates = scene.joins.flatMap((joined) => filesOf(scene).map((path) => templateOf(scene, joined, path)));
  return mapping.alike
    .filter(
      ({ line }) => !templates.some((each) => each?.statement.file === statement.file && each.mapping.line === line),
    )
    .flatMap(
      (other) =>
        (value && other.scope === statement.scope && entryIn({ mapping: other, statement }, key, value)) ||
        say(`Add "${key}" to the save at ${scene.nameOf(statement.file)}:${other.line} too.`),
    );
}

/** The files that the restart read, the likeliest to hold more first. */
const filesOf = (scene: Scene) => [...new Set([mainFileOf(scene) ?? "", ...scene.read])];

/** Saves it under a new key, and loads it from there. `around` may amend both, as for ranks that each have their own. */
export function saveAndLoad(loss: Loss, scene: Scene, around?: Amend): Edit[] | undefined {
  for (const path of filesOf(scene)) {
    const payload = payloadOf(scene, path);
    const spelled = payload && spellingOf(loss, payload.statement, formatOf(path), scene);
    if (!payload || !spelled) continue;
    const key = keyFor(loss, scene.saved?.topKeysOf(path) ?? []);
    const saving = around?.save(payload, spelled.value, key) ?? savingOf(loss, payload, key, scene, formatOf(path));
    const loading = loadFrom(loss, scene, path, [key], around?.index);
    const entry = entryIn(payload, key, saving.value, statementOf(writerOf(scene, path)?.site));
    if (!entry || !loading) continue;
    const others = entriesInOtherSaves(payload, scene, key, saving.edits.length === 0 ? saving.value : undefined);
    return [...spelled.imports, ...saving.edits, ...entry, ...others, ...loading];
  }
  return undefined;
}

export interface Amend {
  save(payload: Payload, value: string, key: string): { edits: Edit[]; value: string };
  /** Follows the key in the load. */
  index: string;
}

/** It is to be saved as it is where a restart picks up. A line between there and the save may change it. */
function savingOf(loss: Loss, payload: Payload, key: string, scene: Scene, format: Format) {
  const { timeline, join } = loss.joined.saver;
  const [from, to] = [Math.min(join, payload.step), Math.max(join, payload.step)];
  const versions = loss.differences.flatMap(({ place }) => timeline.versionsOf(place.name, join));
  const changes = versions.filter(({ step, by }) => by && step > from && step <= to).sort((a, b) => a.step - b.step);
  const { value = "" } = spellingOf(loss, payload.statement, format, scene) ?? {};
  if (changes.length === 0) return { edits: [], value };
  if (join > payload.step) return { edits: changes.flatMap(({ by }) => moveBefore(by, payload.site) ?? []), value };
  const early = frameBeside(payload.statement, changes[0]?.by);
  const spelled = early && spellingOf(loss, early, format, scene);
  const at = early && siblingsOf(early, payload.statement)?.[0];
  const block = early?.blocks.find(({ isLoop }, depth) => !isLoop && early.blocks[depth + 1]?.isLoop);
  return spelled && at
    ? { edits: [addBefore({ ...at, ...block }, `${key} = ${spelled.value}`)], value: key }
    : { edits: [], value };
}

/** Of two statements of one function, the two around them that stand in one block. */
export function siblingsOf(one: Statement, other: Statement): [Lines, Lines] | undefined {
  const chainOf = (statement: Statement) => [...statement.blocks.toReversed(), statement];
  const [ours, theirs] = [chainOf(one), chainOf(other)];
  const depth = ours.findIndex(({ line }, each) => line !== theirs[each]?.line);
  const [a, b] = [ours[depth], theirs[depth]];
  return (
    a &&
    b && [
      { file: one.file, line: a.line, end: a.end },
      { file: other.file, line: b.line, end: b.end },
    ]
  );
}

export function moveBefore(late: Site | undefined, early: Site): Edit[] | undefined {
  const pairs = early.frames.flatMap(({ statement }) => {
    const beside = statement && frameBeside(statement, late);
    return statement && beside && beside.line !== statement.line ? [siblingsOf(beside, statement)] : [];
  });
  const [what, before] = pairs[0] ?? [];
  // What stands above the save is in the next turn of the loop, and a restart runs that itself.
  return what && before && what.line > before.line ? [{ do: "move", what, before }] : undefined;
}

/** The part of a key that leads to the whole of what was lost. */
export function keysTo(loss: Loss, { key, path }: Held): string[] {
  const parts = key.split(".");
  const { path: steps = [], kind = "", owner } = loss.differences[0]?.place ?? {};
  const inOptimizer = parts.findLastIndex((part) => part === "state" || part === "param_groups");
  // A key such as "0.weight" has a dot of its own.
  const below = steps
    .slice(steps.findIndex(({ name }) => name === loss.name) + 1)
    .flatMap((step) => String(step.key).split(".")).length;
  if (formatOf(path) === "npz") return [key];
  if (owner && ["optimizer state", "rate", "setting"].includes(kind) && inOptimizer >= 0)
    return parts.slice(0, inOptimizer);
  // These are found by one of their pieces.
  const isInPieces = kind === "generator" || kind === "container";
  const piece = parts.findIndex((part, index) => index > 0 && /^(\d+|state|\(arguments\))$/.test(part));
  return parts.slice(0, isInPieces ? (piece < 0 ? undefined : piece) : Math.max(Number(!owner), parts.length - below));
}

/** Restores it from these keys of a file that the restart reads already, once nothing else is going to change it. */
export function loadFrom(loss: Loss, scene: Scene, path: string, keys: string[], index = ""): Edit[] | undefined {
  for (const unpacking of unpackingsOf(scene, loss.joined, path).toReversed()) {
    const at = lastChangeAfter(loss, unpacking) ?? unpacking.statement;
    if (at === "elsewhere") continue;
    const spelled = spellingOf(loss, at, formatOf(path), scene);
    const subscripts = keys.map((key) => (/^\d+$/.test(key) ? `[${key}]` : `["${key}"]`));
    const isNew = !scene.saved?.topKeysOf(path).includes(keys[0] ?? "");
    const taken = unpacking.isLoad && isNew && at === unpacking.statement ? `.pop("${keys[0]}")` : subscripts.join("");
    const code = spelled?.restore(`${unpacking.holder}${taken}${index}`);
    if (!spelled || !code) continue;
    const template = templateEdits(loss, scene, path, keys[0] ?? "");
    const lines = at === unpacking.statement ? at : (siblingsOf(at, unpacking.statement)?.[0] ?? at);
    if (isTrainingLoop(lines, loss)) continue;
    const guard = guardOf(unpacking, lines, keys[0] ?? "");
    const guarded = guard ? `if ${guard}:\n${indented(code)}` : code;
    return [...spelled.imports, ...template, ...trusting(spelled, scene, path), addAfter(lines, guarded)];
  }
  return keys.length === 1 ? loadLater(loss, scene, path, keys[0] as string, index) : undefined;
}

/** A method may load the checkpoint before the object has all of its parts. The value then waits on that object. */
function loadLater(loss: Loss, scene: Scene, path: string, key: string, index: string): Edit[] | undefined {
  const [unpacking, [loop]] = [unpackingOf(scene, loss.joined, path), loopsAtJoin(loss.joined)];
  const selfOf = ({ file, scope }: Statement) =>
    scene.restarts
      .flatMap(({ aliases }) => Object.entries(aliases.get(`${file} ${scope}`) ?? {}))
      .some(([, alias]) => alias === "self");
  const spelled = loop && spellingOf(loss, loop, formatOf(path), scene);
  const code = spelled?.restore(`self.saved_${key}`);
  if (!unpacking || !loop || !spelled || !code || !selfOf(loop) || !selfOf(unpacking.statement)) return undefined;
  return [
    ...spelled.imports,
    ...trusting(spelled, scene, path),
    addAfter(unpacking.statement, `self.saved_${key} = ${unpacking.holder}["${key}"]${index}`),
    addBefore(loop, `if hasattr(self, "saved_${key}"):\n${indented(code)}`),
  ];
}

/** What is added after that would come too late. */
export const isTrainingLoop = ({ file, line, end }: Lines, { joined: { restart } }: Loss): boolean =>
  restart.timeline.notes.steps[restart.seam]?.site.frames.some(
    (frame) => frame.file === file && frame.line >= line && frame.line <= end,
  ) ?? false;

function lastChangeAfter({ joined: { restart }, differences }: Loss, { step, statement }: Unpacking) {
  const versions = differences.flatMap(({ place }) => {
    // What the restart lacks altogether comes to be with the object that holds it.
    const kin = [...restart.timeline.at(restart.join).keys()].filter(
      (name) => name === place.name || (place.owner && name.startsWith(`${place.owner}.`)),
    );
    return kin.flatMap((name) =>
      restart.timeline.versionsOf(name, restart.join).slice(0, name === place.name ? undefined : 1),
    );
  });
  const [last] = versions
    .filter((each) => each.step > step && each.step <= restart.join)
    .sort((a, b) => b.step - a.step);
  if (!last?.by) return undefined;
  const beside = frameBeside(statement, last.by);
  return beside?.line === statement.line ? undefined : (beside ?? "elsewhere");
}

/** The tests under which the checkpoint was loaded, and that do not hold at these lines already. */
export function guardOf(
  { statement, holder }: Pick<Unpacking, "statement" | "holder">,
  lines: Lines,
  key: string,
): string {
  const tests = statement.blocks.filter(({ line, end, test }) => test && !(line < lines.line && lines.end <= end));
  const isTolerant = statement.text.includes(`${holder}.get(`) && !statement.blocks.some(({ test }) => test);
  const all = [
    ...tests.toReversed().map(({ test }) => test as string),
    ...(isTolerant ? [`"${key}" in ${holder}`] : []),
  ];
  return all.map((test) => (all.length > 1 && / or /.test(test) ? `(${test})` : test)).join(" and ");
}

function templateEdits(loss: Loss, scene: Scene, path: string, key: string): Edit[] {
  const loadsInPlace = librariesOf(writerOf(scene, path)).some((module) =>
    /^(orbax|flax|torch\.distributed)/.test(module),
  );
  const template = loadsInPlace ? templateOf(scene, loss.joined, path) : undefined;
  const { value } = (template && spellingOf(loss, template.statement, "objects", scene)) ?? {};
  return template && value && !template.mapping.keys.includes(key) ? (entryIn(template, key, value) ?? []) : [];
}

/** The program wrote the file itself, so it may be trusted with more than tensors. */
function trusting({ isAnObject }: Spelling, scene: Scene, path: string): Edit[] {
  return (isAnObject && trustingEdits(statementOf(readerOf(scene, path)?.site))) || [];
}

export function trustingEdits(statement: Statement | undefined): Edit[] | undefined {
  const call = statement?.calls.find((each) => each.function === "torch.load");
  const endOf = ({ text }: { text: string }) => (statement?.text.lastIndexOf(text) ?? 0) + text.length;
  const [last] = call?.arguments.toSorted((a, b) => endOf(b) - endOf(a)) ?? [];
  const given = call?.arguments.find(({ keyword }) => keyword === "weights_only");
  if (!statement || !last || given?.text === "False") return undefined;
  if (given) return change(statement, `weights_only=${given.text}`, "weights_only=False");
  return change(statement, `${last.text})`, `${last.text}, weights_only=False)`);
}
