import { readdirSync } from "node:fs";
import { join } from "node:path";
import { unescape as urlDecoded } from "node:querystring";
import { parseEnv } from "node:util";
import { split } from "shlex";
import { textOfFile } from "./file-text.ts";
import { secretSpans } from "./in-text.ts";
import { describes, isRandom, isSecretName, isSecretPair, isSecretWithin } from "./names.ts";
import { secondPartOf } from "./spellings.ts";

const DOTENV = /^\.env(rc|[.-].*)?$|\.env$/i;
const TEMPLATE = /(^|[.-])(example|sample|template|dist)(\.|$)/i;
const DEEPEST_SHELL = 3;

/** A text or a number in plain data that is a secret, or holds some. */
export interface SecretField {
  path: string[];
  secrets: string[];
}

/** The secrets in plain data, at any depth: values under secret-looking names, and those within any other text. */
export const secretsIn = (data: unknown): string[] => secretFieldsIn(data).flatMap(({ secrets }) => secrets);

export function secretFieldsIn(data: unknown, path: string[] = [], name = ""): SecretField[] {
  if (typeof data === "string" || typeof data === "number") {
    const value = String(data);
    const isNamed = isSecretPair(name, value) || (value === data && path.some(isSecretName) && isSecretWithin(value));
    const secrets = [...new Set([...(isNamed ? withParts(name, value) : []), ...secretsOfText(value)])];
    return secrets.length > 0 ? [{ path, secrets }] : [];
  }
  if (typeof data !== "object" || data === null) return [];
  return Object.entries(data).flatMap(([key, inner]) => secretFieldsIn(inner, [...path, key], nameOf(data, key)));
}

/** The name of an item is the flag before it, and that of the `value` in `{ name, value }` is beside it. */
function nameOf(container: object, key: string): string {
  if (Array.isArray(container)) {
    const [before, item] = [container[Number(key) - 1], container[Number(key)]];
    return typeof before === "string" && /^-[\w.-]+$/.test(before) && !/^-/.test(String(item)) ? before : "";
  }
  const label = /^value$/i.test(key) && Object.entries(container).find(([other]) => /^(name|key)$/i.test(other))?.[1];
  return typeof label === "string" ? label : key;
}

/** The secrets in a command's flags, assignments and overrides, also within a word that is a shell's script. */
export function secretsOfCommand(words: readonly string[]): string[] {
  return [...new Set(secretsOfWords(words, 0))];
}

export const isTemplate = (name: string): boolean => TEMPLATE.test(name);

/** Whether a file of this name holds a project's own variables, and not a template for them. */
export const isDotenv = (name: string): boolean => DOTENV.test(name) && !isTemplate(name);

/** The secrets in a folder's `.env` files, which a program may load and print. */
export function secretsOfDotenv(folder: string): string[] {
  const files = unlessFailing(() => readdirSync(folder)).filter(isDotenv);
  return [...new Set(files.flatMap((name) => secretsOfDotenvFile(join(folder, name))))];
}

/** The secrets in one `.env` file. It never throws, and leaves a pipe unread. */
export function secretsOfDotenvFile(path: string): string[] {
  const text = textOfFile(path) ?? "";
  // Node's parser loses a variable after a line that it does not understand, so each line is also read alone.
  const variables = [text, ...text.split("\n")].flatMap((part) => Object.entries(parseEnv(part)));
  const readings = [...variables, ...text.split("\n").flatMap(asPythonReads)];
  const secrets = readings.flatMap(([name, value = ""]) => [
    ...secretsIn({ [name]: value }),
    // Such a file is where secrets are kept, so here a random value needs no telling name.
    ...(isRandom(value) && !describes(name) ? [value] : []),
  ]);
  return [...new Set(secrets)];
}

/** Unlike Node, python-dotenv and shells know escaped quotes, and end a value only at a "#" after a space. */
function asPythonReads(line: string): [string, string][] {
  const [, name, rest = ""] = /^\s*(?:export\s+)?([\w.-]+)\s*=\s*(.*)/.exec(line) ?? [];
  if (!name) return [];
  const quoted = /^(["'])((?:\\.|(?!\1)[^\\])*)\1/.exec(rest)?.[2];
  return [[name, quoted?.replace(/\\(["'\\$])/g, "$1") ?? rest.replace(/\s#.*/, "").trim()]];
}

function secretsOfWords(words: readonly string[], depth: number): string[] {
  return words.flatMap((word, index) => {
    const script = /\s/.test(word) && depth < DEEPEST_SHELL ? unlessFailing(() => split(word)) : [];
    return [...namedValue(word, words[index + 1]), ...secretsOfText(word), ...secretsOfWords(script, depth + 1)];
  });
}

function namedValue(word: string, next = ""): string[] {
  const [, name = "", assigned] = /^[+~]{0,2}([\w.-]+)(?:=(.*))?$/s.exec(word) ?? [];
  if (assigned === undefined && (!name.startsWith("-") || next.startsWith("-"))) return [];
  const value = assigned?.replace(/^(["'])(.*)\1$/s, "$2") ?? next;
  return isSecretPair(name, value) ? withParts(name, value) : [];
}

function withParts(name: string, value: string): string[] {
  const part = /auth|cred/i.test(name) && secondPartOf(value);
  return part ? [value, part] : [value];
}

/** A program may take a URL or JSON apart, and print what was in it decoded. */
function secretsOfText(text: string): string[] {
  return secretSpans(text)
    .map((span) => text.slice(...span))
    .flatMap((found) => [found, urlDecoded(found), ...unlessFailing(() => [JSON.parse(`"${found}"`)])]);
}

/** What cannot be read or parsed here is no reason to stop a run. */
function unlessFailing(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
