import { createRequire } from "node:module";
import type * as Yaml from "yaml";
import type { Document, LineCounter } from "yaml";
import { InputError } from "./errors.ts";

const DEEPEST_NESTING = 32;
const MOST_SYNTAX_ERRORS = 10;

/** The library is slow to load, and most sweeps read no such file. */
export const yaml = (): typeof Yaml => createRequire(import.meta.url)("yaml");

/** Parses YAML or JSON in time that grows only with its length. Throws its syntax errors, each with its line. */
export function parseYaml(text: string, path: string, lines: LineCounter): Document {
  // Building the document recurses, so depth is bounded first.
  if (nestsTooDeep(text)) throw new InputError(`${path} nests deeper than ${DEEPEST_NESTING} levels.`);
  // The library's own check for doubled keys compares every pair.
  const document = yaml().parseDocument(text, {
    lineCounter: lines,
    merge: true,
    prettyErrors: false,
    uniqueKeys: false,
  });
  const errors = [...document.errors.map(({ pos, message }) => ({ offset: pos[0], message })), ...keyErrors(document)];
  if (errors.length === 0) return document;
  const described = errors
    .slice(0, MOST_SYNTAX_ERRORS)
    .map(({ offset, message }) => `${path}:${lines.linePos(offset).line}: ${message}`);
  throw new InputError([...lookalikesIn(text, path), ...described].join("\n"));
}

const LOOKALIKES = [
  {
    pattern: /^[ -]*\u00a0|:\u00a0|\u00a0:|\u00a0$/,
    message: "this line has a no-break space, as text from a web page may. Type a plain one",
  },
  {
    pattern: /(^|\s)\/\/(\s|$)|^\s*\/[/*]|,\s*\/\//,
    message: "// and /* start no comment here. Use # in YAML, and none in JSON",
  },
];

/** For a file that was refused: the first line of each kind that looks right and is not. */
export function lookalikesIn(text: string, path: string): string[] {
  const lines = text.split("\n");
  return LOOKALIKES.flatMap(({ pattern, message }) => {
    const index = lines.findIndex((line) => pattern.test(line));
    return index < 0 ? [] : `${path}:${index + 1}: ${message}`;
  });
}

function nestsTooDeep(text: string): boolean {
  const { CST, Lexer, Parser } = yaml();
  const parser = new Parser();
  for (const lexeme of new Lexer().lex(text)) {
    Array.from(parser.next(lexeme));
    if (parser.stack.filter(CST.isCollection).length > DEEPEST_NESTING) return true;
  }
  return false;
}

function keyErrors(document: Document): { offset: number; message: string }[] {
  const { isCollection, isScalar, visit } = yaml();
  const errors: { offset: number; message: string }[] = [];
  visit(document, {
    Map(_, { items }) {
      const seen = new Set<string>();
      for (const { key } of items) {
        if (isCollection(key))
          errors.push({
            offset: key.range?.[0] ?? 0,
            message: "A key must be text. Put quotes around a value that starts with { or [.",
          });
        if (!isScalar(key) || typeof key.value === "symbol") continue;
        // 1 and "1" are two keys to YAML, and one to JavaScript.
        if (seen.has(String(key.value)))
          errors.push({
            offset: key.range?.[0] ?? 0,
            message: `"${String(key.value).slice(0, 100)}" is given twice. Remove one`,
          });
        seen.add(String(key.value));
      }
    },
  });
  return errors;
}
