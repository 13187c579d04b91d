import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { type Module, nameOf, nodesIn, type Syntax } from "./test-code.ts";

/** Stands for a text that is known only once the test runs. */
export const UNKNOWN = "\0";

const DEEPEST = 16;
const IMPORTED = /^__vi(te_ssr)?_import_\d+__$/;
const IMPORT_META = "__vite_ssr_import_meta__";

/** The functions with which paths are usually put together. */
const FUNCTIONS = new Map<string | undefined, (...texts: string[]) => string>([
  ["join", join],
  ["resolve", resolve],
  ["dirname", (path = "") => dirname(path)],
  ["fileURLToPath", (url = "") => fileURLToPath(url)],
  ["URL", (url = "", base) => new URL(url, base).href],
  ["cwd", () => process.cwd()],
]);

/** Works out the texts that a test's code spells with literals, constants and paths. */
export class Constants {
  constructor(private readonly modules: Module[]) {}

  /** One text for a text, and one for each item of a list. */
  read(node: Syntax | null | undefined, module: Module, depth = 0): string[] {
    if (!node || depth > DEEPEST) return [UNKNOWN];
    const all = (inner: Syntax | null | undefined) => this.read(inner, module, depth + 1);
    const one = (inner: Syntax | undefined) => {
      const [text = UNKNOWN, ...more] = all(inner);
      return more.length > 0 ? UNKNOWN : text;
    };
    const named = (name: string | undefined, among: Module[]) => {
      const [only, another] = among.flatMap((owner) =>
        (owner.bindings.get(name) ?? []).map(({ value }) => ({ value, owner })),
      );
      return only && !another ? this.read(only.value, only.owner, depth + 1) : [UNKNOWN];
    };
    const own = { dirname: dirname(module.file), filename: module.file, url: pathToFileURL(module.file).href };

    switch (node.type) {
      case "Literal":
        return [String(node.value)];
      case "TemplateLiteral": {
        const parts = (node.quasis ?? []).map(({ value }) => (value as { cooked: string }).cooked);
        return [String.raw({ raw: parts }, ...(node.expressions ?? []).map(one))];
      }
      case "BinaryExpression":
        return [node.operator === "+" ? one(node.left) + one(node.right) : UNKNOWN];
      case "ArrayExpression":
        return (node.elements ?? []).flatMap(all);
      case "SpreadElement":
        return all(node.argument);
      case "Identifier":
        return node.name === "__dirname" ? [own.dirname] : named(node.name, [module]);
      case "MemberExpression": {
        const [owner = "", name] = [node.object?.name, nameOf(node)];
        if (owner === IMPORT_META) return [own[name as keyof typeof own] ?? UNKNOWN];
        const others = this.modules.filter((each) => each !== module);
        return IMPORTED.test(owner) ? named(name, others) : [UNKNOWN];
      }
      case "CallExpression":
      case "NewExpression":
        return [applied(node, (node.arguments ?? []).flatMap(all))];
      default:
        return [UNKNOWN];
    }
  }
}

function applied({ callee }: Syntax, texts: string[]): string {
  // A list's own `join` is another function.
  const owner = (callee?.expressions?.at(-1) ?? callee)?.object;
  const isOfModule = !owner || nodesIn(owner).some(({ name = "" }) => IMPORTED.test(name) || name === "process");
  try {
    return (isOfModule && FUNCTIONS.get(nameOf(callee))?.(...texts)) || UNKNOWN;
  } catch {
    return UNKNOWN;
  }
}
