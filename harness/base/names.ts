import { randomBytes } from "node:crypto";

/** A new name that sorts by time. */
export function datedName(stem: string): string {
  return `${stem}-${new Date().toISOString().slice(0, 19).replace(/\D/g, "")}-${randomBytes(3).toString("hex")}`;
}

/** A name with its digits aside: what two saves' files have in common. */
export const patternOf = (path: string): string => path.replace(/\d+/g, "#");
