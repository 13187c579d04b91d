import { InputError } from "../../base/errors.ts";
import { isMaskable } from "../../base/secrets/by-value.ts";
import { LARGEST_TYPED_FILE } from "../../base/secrets/file-text.ts";
import { type Span, secretSpans } from "../../base/secrets/in-text.ts";
import { isEscaping, secondPartOf, spell, spellingsOf } from "../../base/secrets/spellings.ts";
import { writtenSpans } from "../../base/secrets/written.ts";

/** After the variable comes how the secret was written there, so that the same bytes come back. */
const SLOT = /\{(SPOTCHECK_SECRET_\d+)((?::[a-z\d-]+)*)\}/g;
const PART = "second-part";

const variableAt = (index: number) => `SPOTCHECK_SECRET_${index + 1}`;

/** A kind of text in which a replay keeps things. */
export interface Carrier {
  /** How it may hold a text. The usual way has no name. */
  encodings: Record<string, (text: string) => string>;
  /** The secrets that a form or a name gives away. */
  find(text: string): { span: Span; secret: string }[];
}

interface Place {
  span: Span;
  secret: string;
  recipe: string[];
}

/** Stands the name of a variable in for each secret of a replay. They are numbered as they are first met. */
export class SecretSlots {
  readonly #used: string[] = [];

  /** The list may grow later. */
  constructor(private readonly secrets: readonly string[]) {}

  get variables(): string[] {
    return this.#used.map((_, index) => variableAt(index));
  }

  conceal(text: string, carrier: Carrier): string {
    const known = this.secrets.flatMap((secret) => placesOf(secret, text, carrier));
    const others = carrier
      .find(text)
      .filter(({ span: [start, end] }) => !known.some(({ span }) => span[0] < end && start < span[1]))
      .map((found) => ({ ...found, recipe: [] }));
    const places = [...known, ...others].sort(({ span: a }, { span: b }) => a[0] - b[0] || b[1] - a[1]);
    let concealed = "";
    let done = 0;
    for (const { span, secret, recipe } of places) {
      if (span[0] < done) continue;
      concealed += `${text.slice(done, span[0])}{${[...this.#slotOf(secret), ...recipe].join(":")}}`;
      done = span[1];
    }
    return concealed + text.slice(done);
  }

  /** Whoever gives `user:password` need not give the password again. */
  #slotOf(secret: string): string[] {
    const whole = this.#used.findIndex((each) => secondPartOf(each) === secret);
    if (whole >= 0) return [variableAt(whole), PART];
    if (!this.#used.includes(secret)) this.#used.push(secret);
    return [variableAt(this.#used.indexOf(secret))];
  }
}

function placesOf(secret: string, text: string, { encodings }: Carrier): Place[] {
  if (!isMaskable(secret)) return [];
  const places: Place[] = [];
  const sought = new Set<string>();
  for (const [encoding, encode] of Object.entries(encodings)) {
    for (const [spelling, escapings] of spellingsOf(secret)) {
      const written = encode(spelling);
      if (sought.has(written)) continue;
      sought.add(written);
      const recipe = encoding ? [...escapings, encoding] : escapings;
      for (let at = text.indexOf(written); at >= 0; at = text.indexOf(written, at + written.length))
        places.push({ span: [at, at + written.length], secret, recipe });
    }
  }
  return places;
}

export function reveal(text: string, { encodings }: Carrier): string {
  return text.replace(SLOT, (slot, variable: string, steps: string) => {
    const recipe = steps.split(":").slice(1);
    const given = process.env[variable] ?? "";
    const secret = recipe.includes(PART) ? secondPartOf(given) : given;
    if (!secret)
      throw new InputError(
        `The command or its files held a secret, which was not stored. Put it in the variable ${variable}.`,
      );
    const encode = encodings[recipe.filter((step) => step !== PART && !isEscaping(step)).join(":")];
    if (!encode) throw new InputError(`This version of spotcheck cannot fill in ${slot}. Upgrade it.`);
    return encode(spell(secret, recipe.filter(isEscaping)));
  });
}

export const inJson: Carrier = {
  encodings: { "": (text) => spell(text, ["json"]) },
  find: (text) =>
    secretSpans(text).flatMap((span) => {
      const written = text.slice(...span);
      // Replacing part of an escape, or a quote, would leave no JSON.
      return /^([^"\\]|\\["\\nrt])+$/.test(written) ? { span, secret: JSON.parse(`"${written}"`) } : [];
    }),
};

/** A file's bytes, as one character each. */
export const asBytes: Carrier = {
  encodings: {
    "": (text) => Buffer.from(text).toString("latin1"),
    latin1: (text) => text,
    utf16le: (text) => Buffer.from(text, "utf16le").toString("latin1"),
    utf16be: (text) => Buffer.from(text, "utf16le").swap16().toString("latin1"),
  },
  // A large file is weights, whose settings come first.
  find: (bytes) =>
    writtenSpans(bytes.slice(0, LARGEST_TYPED_FILE), false).map(([start, end]) => {
      const span: Span = [start, Math.min(end, start + pickledLengthAt(bytes, start))];
      return { span, secret: Buffer.from(bytes.slice(...span), "latin1").toString() };
    }),
};

/** In a pickle a text's length comes before it, and a letter that is no part of it may follow. */
function pickledLengthAt(bytes: string, start: number): number {
  const head = Buffer.from(bytes.slice(Math.max(0, start - 5), start), "latin1");
  return head.length === 5 && head.toString("latin1", 0, 1) === "X" ? head.readUInt32LE(1) || Infinity : Infinity;
}
