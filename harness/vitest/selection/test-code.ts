import { existsSync, realpathSync } from "node:fs";
import { join, sep } from "node:path";
import { parseAst, type TestSpecification } from "vitest/node";
import { groupBy } from "../../base/group-by.ts";
import { compiledScript } from "../../base/package-files.ts";

/** A node of an ESTree, with the fields that are read here. */
export interface Syntax {
  type: string;
  name?: string;
  kind?: string;
  operator?: string;
  computed?: boolean;
  value?: unknown;
  id?: Syntax | null;
  init?: Syntax | null;
  key?: Syntax;
  object?: Syntax;
  property?: Syntax;
  callee?: Syntax;
  left?: Syntax;
  right?: Syntax;
  argument?: Syntax;
  consequent?: Syntax;
  alternate?: Syntax;
  param?: Syntax | null;
  params?: Syntax[];
  arguments?: Syntax[];
  elements?: (Syntax | null)[];
  expressions?: Syntax[];
  quasis?: Syntax[];
  properties?: Syntax[];
  declarations?: Syntax[];
}

/** A file as Vite compiled it: without types, and with each import read as a member of its module. */
export interface Module {
  file: string;
  nodes: Syntax[];
  /** What each name is bound to anywhere in it. A parameter, or a variable that can change, has no value. */
  bindings: Map<string | undefined, { value?: Syntax | null }[]>;
}

export interface TestCode {
  /** The test file, and all that it imports from its own project. */
  modules: Module[];
  /** The names of the packages and of Node's modules that those import. */
  packages: Set<string>;
}

/** Tests share their helpers. Vite keeps what it compiled until the file changes. */
const parsed = new WeakMap<object, Module>();

/** Reads a test file without running it. */
export async function readTestCode({ project, moduleId }: TestSpecification): Promise<TestCode> {
  const code: TestCode = { modules: [], packages: new Set() };
  const files = new Set([moduleId]);
  for (const file of files) {
    const compiled = await project.vite.environments.ssr.transformRequest(file);
    if (!compiled) continue;
    const module = parsed.get(compiled) ?? moduleOf(file, compiled.code);
    parsed.set(compiled, module);
    code.modules.push(module);
    for (const url of [...(compiled.deps ?? []), ...(compiled.dynamicDeps ?? [])]) {
      const path = url.startsWith("/@fs/") ? url.slice("/@fs".length) : join(project.config.root, url);
      const name = url.startsWith("/") && existsSync(path) ? packageOf(path) : nameIn(url);
      if (name) code.packages.add(name);
      else files.add(path);
    }
  }
  return code;
}

function moduleOf(file: string, code: string): Module {
  const nodes = nodesIn(parseAst(code));
  const bound = (pattern: unknown, value?: Syntax | null) =>
    nodesIn(pattern).flatMap(({ name }) => (name ? { name, value } : []));
  const bindings = nodes.flatMap(({ kind, declarations = [], params, param }) => [
    ...declarations.flatMap(({ id, init }) => bound(id, kind === "const" && id?.name ? init : undefined)),
    ...bound(params ?? param),
  ]);
  return { file, nodes, bindings: groupBy(bindings, ({ name }) => name) };
}

function packageOf(path: string): string | undefined {
  // A linked spotcheck lies outside node_modules.
  if (realpathSync(path).startsWith(compiledScript(sep))) return "spotcheck";
  return path.includes("/node_modules/") ? nameIn(path) : undefined;
}

const nameIn = (specifier: string) => specifier.replace(/^node:|.*\/node_modules\//, "").split("/")[0] || specifier;

export function nodesIn(tree: unknown, found: Syntax[] = []): Syntax[] {
  if (typeof tree !== "object" || tree === null) return found;
  if ("type" in tree) found.push(tree as Syntax);
  for (const inner of Object.values(tree)) nodesIn(inner, found);
  return found;
}

/** The last name of `a`, `b.a` or `(0, b.a)`, or the name of the field `a: …`. */
export function nameOf(node: Syntax | undefined): string | undefined {
  if (node?.type === "SequenceExpression") return nameOf(node.expressions?.at(-1));
  const named = node?.property ?? node?.key ?? node;
  if (named?.type === "Literal") return String(named.value);
  return node?.computed ? undefined : named?.name;
}
