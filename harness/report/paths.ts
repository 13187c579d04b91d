// CI uploads `.spotcheck/` and `reports/` from the working folder, so a path from there still holds after a download.
import { relative, sep } from "node:path";

export const isInside = (folder: string, path: string): boolean => relative(folder, path).split(sep)[0] !== "..";

/** The path from the working folder, or the whole path of what lies outside it. */
export function fromHere(path: string): string {
  return isInside(".", path) ? relative(".", path) || "." : path;
}

/** The URL of a file in a document that lies in this folder. */
export const linkTo = (file: string, folder: string): string =>
  relative(folder, file).split(sep).map(encodeURIComponent).join("/");
