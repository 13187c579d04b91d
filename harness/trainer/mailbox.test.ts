import fc from "fast-check";
import { expect, test } from "vitest";
import { shardOf } from "./mailbox.ts";

test("shards hold every row once, in order, and differ by one row at most", () => {
  const property = fc.property(
    fc.array(fc.nat(), { maxLength: 50 }),
    fc.integer({ min: 1, max: 9 }),
    (rows, workers) => {
      const shards = Array.from({ length: workers }, (_, rank) => shardOf(rows, rank, workers));
      const sizes = shards.map(({ length }) => length);
      expect(shards.flat()).toEqual(rows);
      expect(Math.max(...sizes) - Math.min(...sizes)).toBeLessThanOrEqual(1);
    },
  );
  fc.assert(property, { seed: 1 });
});
