import { InputError } from "../../base/errors.ts";

const SLOT = /\{(SPOTCHECK_SECRET_\d+)\}/g;

/** Stands the name of a variable in for each secret of a replay. They are numbered as they are first met. */
export class SecretSlots {
  readonly #used: string[] = [];
  readonly #secrets: string[];

  constructor(secrets: readonly string[]) {
    this.#secrets = secrets.toSorted((a, b) => b.length - a.length);
  }

  get variables(): string[] {
    return this.#used.map((_, index) => `SPOTCHECK_SECRET_${index + 1}`);
  }

  /** `spell` gives a secret as this kind of text has it. */
  conceal(text: string, spell: (secret: string) => string): string {
    let concealed = text;
    for (const secret of this.#secrets) {
      if (!concealed.includes(spell(secret))) continue;
      if (!this.#used.includes(secret)) this.#used.push(secret);
      concealed = concealed.replaceAll(spell(secret), `{${this.variables[this.#used.indexOf(secret)]}}`);
    }
    return concealed;
  }
}

export function reveal(text: string, spell: (secret: string) => string): string {
  return text.replace(SLOT, (_, variable) => {
    const secret = process.env[variable];
    if (!secret)
      throw new InputError(
        `The command or its files held a secret, which was not stored. Put it in the variable ${variable}.`,
      );
    return spell(secret);
  });
}

export const inJson = (secret: string): string => JSON.stringify(secret).slice(1, -1);
export const asBytes = (secret: string): string => Buffer.from(secret).toString("latin1");
