import { Readable } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { FUZZ } from "../../fixtures/unit/fuzzing.ts";
import { readLines } from "./lines.ts";

async function linesOf(chunks: Buffer[]): Promise<string[]> {
  const lines: string[] = [];
  await readLines(Readable.from(chunks, { objectMode: false }), (line) => lines.push(line));
  return lines;
}

test("any bytes give the same lines, wherever the pipe cuts them", async () => {
  const chunks = fc.array(
    fc.array(fc.constantFrom(10, 13, 97, 0, 0xc3, 0xa9, 0xe2, 0x82, 0xff)).map((bytes) => Buffer.from(bytes)),
  );
  const property = fc.asyncProperty(chunks, async (pieces) => {
    expect(await linesOf(pieces)).toEqual(
      String(Buffer.concat(pieces))
        .split(/[\r\n]/)
        .filter(Boolean),
    );
  });
  await fc.assert(property, FUZZ);
});

test("an endless line arrives whole, in pieces of 256 Ki characters", async () => {
  const lines = await linesOf(Array(6).fill(Buffer.alloc(100_000, "x")));
  expect(lines.map(({ length }) => length)).toEqual([262_144, 262_144, 75_712]);
});
