import { readdirSync } from "node:fs";
import { join } from "node:path";
import { unescape as urlDecoded } from "node:querystring";
import { parseEnv } from "node:util";
import { split } from "shlex";
import { textOfFile } from "./file-text.ts";
import { secretSpans } from "./in-text.ts";
import { couldBeSecret, isSecretName, isSecretPair } from "./names.ts";

const DOTENV = /^\.env(rc|[.-].*)?$|\.env$/;
const TEMPLATE = /(^|[.-])(example|sample|template|dist)(\.|$)/;
const DEEPEST_SHELL = 3;

/** The secrets in plain data, at any depth: texts under secret-looking names, and those within any other text. */
export function secretsIn(value: unknown, underSecretName = false): string[] {
  if (typeof value === "string")
    return [...new Set([...(underSecretName && couldBeSecret(value) ? [value] : []), ...secretsOfText(value)])];
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).flatMap(([name, inner]) =>
    secretsIn(inner, underSecretName || isSecretName(name) || (typeof inner === "string" && isSecretPair(name, inner))),
  );
}

/** The secrets in a command's flags, assignments and overrides, also within a word that is a shell's script. */
export function secretsOfCommand(words: readonly string[]): string[] {
  return [...new Set(secretsOfWords(words, 0))];
}

/** Whether a file of this name holds a project's own variables, and not a template for them. */
export const isDotenv = (name: string): boolean => DOTENV.test(name) && !TEMPLATE.test(name);

/** The secrets in a folder's `.env` files, which a program may load and print. */
export function secretsOfDotenv(folder: string): string[] {
  const files = unlessFailing(() => readdirSync(folder)).filter(isDotenv);
  return [...new Set(files.flatMap((name) => secretsOfDotenvFile(join(folder, name))))];
}

/** The secrets in one `.env` file. It never throws, and leaves a pipe unread. */
export function secretsOfDotenvFile(path: string): string[] {
  const text = textOfFile(path) ?? "";
  // Node ends a value at any "#", and python-dotenv only at one after a space.
  const uncut = [...text.matchAll(/^(?:export )?(\w+)=([^\s"'#]+#\S*)/gm)].map(([, name = "", value]) => ({
    [name]: value,
  }));
  return secretsIn([parseEnv(text), uncut]);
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
  return isSecretPair(name, value) ? [value] : [];
}

/** A program may take a URL apart, and print its password decoded. */
function secretsOfText(text: string): string[] {
  return secretSpans(text).flatMap(([start, end]) => [text.slice(start, end), urlDecoded(text.slice(start, end))]);
}

/** What cannot be read or parsed here is no reason to stop a run. */
function unlessFailing(read: () => string[]): string[] {
  try {
    return read();
  } catch {
    return [];
  }
}
