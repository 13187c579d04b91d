import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { Chunks } from "./chunks.ts";
import { CHUNK_BYTES, cutTo, type FileEntry } from "./state.ts";

function openChunks() {
  const top = mkdtempSync(join(tmpdir(), "chunks-"));
  onTestFinished(() => rmSync(top, { recursive: true }));
  const folder = mkdtempSync(join(top, "store-"));
  const chunks = new Chunks(folder);
  let restored = 0;
  return {
    chunks,
    bytesStored: () => readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0),
    record(file: string, bytes: Buffer): FileEntry {
      const pieces = Array.from({ length: Math.ceil(bytes.length / CHUNK_BYTES) }, (_, index) =>
        chunks.put(bytes.subarray(index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES), [file, index]),
      );
      return { type: "file", size: bytes.length, mode: 0o644, mtime: 1, chunks: pieces };
    },
    async contentOf(entry: FileEntry): Promise<Buffer> {
      const copy = join(top, String(++restored));
      await chunks.write(entry, copy);
      return readFileSync(copy);
    },
  };
}

const change = fc.record({
  file: fc.constantFrom("a", "b"),
  keeps: fc.constantFrom(0, 0.5, 1, 1, 1),
  adds: fc.constantFrom(0, 100, 5000, CHUNK_BYTES / 2, CHUNK_BYTES, 1.5 * CHUNK_BYTES),
  byte: fc.integer({ min: 0, max: 2 }),
  isLinked: fc.boolean(),
});

test("every version of a file comes back as it was, whatever is written or linked to later", async () => {
  const holds = fc.asyncProperty(fc.array(change, { minLength: 4, maxLength: 8 }), async (changes) => {
    const { chunks, record, contentOf } = openChunks();
    const files = new Map<string, Buffer>();
    const versions: [FileEntry, Buffer][] = [];
    for (const { file, keeps, adds, byte, isLinked } of changes) {
      const old = files.get(file) ?? Buffer.alloc(0);
      const bytes = Buffer.concat([old.subarray(0, old.length * keeps), Buffer.alloc(adds, byte)]);
      files.set(file, bytes);
      const [entry, cut] = [record(file, bytes), Math.max(0, bytes.length - 10)];
      versions.push([cutTo(entry, cut) as FileEntry, bytes.subarray(0, cut)], [entry, bytes]);
      if (isLinked) for (const [each] of versions.slice(-2)) chunks.wholeOf(each);
    }
    for (const [entry, bytes] of versions) {
      const whole = chunks.wholeOf(entry);
      expect((await contentOf(entry)).equals(bytes)).toBe(true);
      if (whole) expect(readFileSync(whole).equals(bytes)).toBe(true);
    }
  });
  await fc.assert(holds, { seed: 1, numRuns: 25 });
});

test("a file that grows is stored once, and is linked to with no second copy", () => {
  const { chunks, record, bytesStored } = openChunks();
  const log = Buffer.from(Array.from({ length: 300_000 }, (_, row) => `${row},0.5\n`).join(""));
  for (let size = 5000; size < log.length; size += 100_000) record("log", log.subarray(0, size));
  expect(chunks.wholeOf(record("log", log))).toBeDefined();
  expect(bytesStored()).toBe(log.length);
});
