// How a lost thing is saved and loaded, in Python and under the names that one place in the program has for it.
import { isInStateDict } from "../../sweep/diagnose/differences.ts";
import type { Loss } from "../../sweep/diagnose/losses.ts";
import { type Notes, type Statement, shownName } from "../../sweep/diagnose/notes.ts";
import type { Scene } from "../../sweep/diagnose/scene.ts";
import { type Edit, moduleIn } from "./edits.ts";

/** What a file can hold: anything, arrays alone, or lists and numbers. */
export type Format = "objects" | "npz" | "json";

export interface Spelling {
  /** What to save. */
  value: string;
  /** The statements that restore it from what was saved. */
  restore(saved: string): string;
  /** `torch.load` refuses it by default. */
  isAnObject?: boolean;
  imports: Edit[];
}

/** What this statement could call it, if it can reach it at all. */
export function nameAt(name: string, { file, scope }: Statement, all: Notes[]): string | undefined {
  const [, home = "", bare = name] = /^(\w+):(.*)/.exec(name) ?? [];
  if (home === scope && !name.startsWith("<")) return bare;
  const aliases = all.flatMap((notes) => Object.entries(notes.aliases.get(`${file} ${scope}`) ?? {}));
  const isPrefix = ([outer]: [string, string]) => name.startsWith(outer) && !/^\w/.test(name.slice(outer.length));
  const [outer, alias] = aliases.filter(isPrefix).sort(([a], [b]) => b.length - a.length)[0] ?? [];
  return outer && alias + name.slice(outer.length);
}

/** A key for it that the file does not have yet. */
export function keyFor({ name, differences: [first] }: Loss, taken: string[]): string {
  const suffix =
    { mode: "_modes", trains: "_trains" }[first?.place.kind as string] ??
    (name.startsWith("<") && first?.place.kind === "generator" ? "_state" : "");
  const plain = shownName(first?.place.kind === "unsaved buffer" ? first.place.name : name);
  const key = `${plain
    .replace(/^(self|trainer|state)\W+/, "")
    .replace(/\W+/g, "_")
    .replace(/^_|_$/g, "")}${suffix}`;
  return taken.includes(key) ? `${key}_whole` : key;
}

export function spellingOf(loss: Loss, at: Statement, format: Format, scene: Scene): Spelling | undefined {
  const [first] = loss.differences;
  const imports: Edit[] = [];
  const module = (wanted: string) => {
    const { name, edits } = moduleIn(scene, at.file, wanted);
    imports.push(...edits);
    return name;
  };
  const reach = (name: string) => nameAt(name, at, [...scene.savers, ...scene.restarts]);
  const plain = first && plainSpellingOf(loss, reach, module, at);
  if (!plain || format === "objects") return plain && { ...plain, imports };
  const { value, restore } = plain;
  const [kind, isLeaf] = [first.wanted.class, first.place.name === loss.name];
  const as = (saved: string, back: (text: string) => string) => ({
    value: saved,
    restore: (text: string) => restore(back(text)),
    imports,
  });
  if (isLeaf && first.place.kind === "number") return as(value, (text) => (format === "npz" ? `${text}.item()` : text));
  if (isLeaf && kind === "numpy.ndarray")
    return format === "npz"
      ? as(value, String)
      : as(`${value}.tolist()`, (text) => `${module("numpy")}.array(${text}, dtype="${first.wanted.type}")`);
  if (isLeaf && kind === "numpy.Generator")
    return format === "json"
      ? as(value, String)
      : as(`${module("json")}.dumps(${value})`, (text) => `${module("json")}.loads(str(${text}))`);
  return as(
    `${module("pickle")}.dumps(${value}).hex()`,
    (text) => `${module("pickle")}.loads(bytes.fromhex(str(${text})))`,
  );
}

type Reach = (name: string) => string | undefined;

function plainSpellingOf(
  loss: Loss,
  reach: Reach,
  module: (name: string) => string,
  at: Statement,
): Omit<Spelling, "imports"> | undefined {
  const { place, wanted } = loss.differences[0] as Loss["differences"][number];
  const byMethods = (value: string, setter: string, isAnObject = false) => ({
    value,
    restore: (saved: string) => `${setter}(${saved})`,
    isAnObject,
  });
  if (loss.name === "<torch>")
    return byMethods(`${module("torch")}.get_rng_state()`, `${module("torch")}.set_rng_state`);
  if (loss.name === "<torch.cuda>")
    return byMethods(`${module("torch")}.cuda.get_rng_state()`, `${module("torch")}.cuda.set_rng_state`);
  const it =
    loss.name === "<random>"
      ? module("random")
      : loss.name === "<numpy.random>"
        ? `${module("numpy")}.random`
        : reach(loss.name);
  if (!it || place.kind === "iterator") return undefined;
  if (place.kind === "generator") {
    if (wanted.class.endsWith(".Random")) return byMethods(`${it}.getstate()`, `${it}.setstate`);
    if (wanted.class !== "numpy.Generator")
      return byMethods(`${it}.get_state()`, `${it}.set_state`, wanted.class.startsWith("numpy"));
    return { value: `${it}.bit_generator.state`, restore: (saved) => `${it}.bit_generator.state = ${saved}` };
  }
  const forEach = (things: string, read: string, write: (saved: string) => string) => ({
    value: `{name: each.${read} for name, each in ${it}.${things}()}`,
    restore: (saved: string) => `for name, each in ${it}.${things}():\n    ${write(`${saved}[name]`)}`,
  });
  if (place.kind === "mode") return forEach("named_modules", "training", (saved) => `each.training = ${saved}`);
  if (place.kind === "trains")
    return forEach("named_parameters", "requires_grad", (saved) => `each.requires_grad_(${saved})`);
  if (place.kind === "unsaved buffer") return forEach("named_buffers", "clone()", (saved) => `each.copy_(${saved})`);
  if (isInStateDict(place) && !wanted.class.startsWith("jax"))
    return byMethods(`${it}.state_dict()`, `${it}.load_state_dict`);

  // What its object's own `state_dict` leaves out is saved by itself.
  const name = loss.name === place.owner ? place.name : loss.name;
  const own = name === loss.name ? it : reach(name);
  const isLeaf = name === place.name;
  const isAnObject = !/^(torch|builtins)\./.test(wanted.class);
  if (!own) return undefined;
  if (isLeaf && wanted.class === "collections.deque")
    return { value: `list(${own})`, restore: (saved) => `${own}.clear()\n${own}.extend(${saved})` };
  if (isLeaf && wanted.class === "builtins.list" && loss.differences[0]?.got?.class === wanted.class)
    return { value: own, restore: (saved) => `${own}[:] = ${saved}` };
  const holder = place.path[place.path.findIndex((each) => each.name === name) - 1];
  const [outer, key] = [holder && reach(holder.name), place.path.find((each) => each.name === name)?.key];
  if (holder?.copiesBy && outer)
    return { value: own, restore: (saved) => `${outer} = ${outer}.${holder.copiesBy}(${key}=${saved})`, isAnObject };
  // A function that sets a variable of its caller's would only make one of its own.
  const isOuters = !holder && (/^(\w+):/.exec(name)?.[1] ?? "") !== at.scope;
  return { value: own, restore: (saved) => (isOuters ? "" : `${own} = ${saved}`), isAnObject };
}
