import { closest, distance } from "fastest-levenshtein";

const plain = (name: string) => name.toLowerCase().replace(/[-_]/g, "");

export function nearest(given: string, valid: readonly string[]): string | undefined {
  const best = closest(plain(given), valid.map(plain));
  return valid.find((name) => plain(name) === best);
}

/** "Did you mean …?" where a valid name is close, and otherwise all of them. */
export function suggest(given: string, valid: readonly string[]): string {
  const best = nearest(given, valid);
  const isClose = best !== undefined && distance(plain(given), plain(best)) <= Math.max(2, given.length / 3);
  return isClose ? `Did you mean "${best}"?` : `Use one of: ${valid.join(", ")}.`;
}
