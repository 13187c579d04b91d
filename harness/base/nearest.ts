import { closest, distance } from "fastest-levenshtein";

/** "Did you mean …?" where a valid name is close, and otherwise all of them. */
export function suggest(given: string, valid: readonly string[]): string {
  const plain = (name: string) => name.toLowerCase().replace(/[-_]/g, "");
  const best = valid.find((name) => plain(name) === closest(plain(given), valid.map(plain)));
  const isClose = best !== undefined && distance(plain(given), plain(best)) <= Math.max(2, given.length / 3);
  return isClose ? `Did you mean "${best}"?` : `Use one of: ${valid.join(", ")}.`;
}
