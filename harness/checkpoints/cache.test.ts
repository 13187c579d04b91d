import { cp, readFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import type { Storage } from "../storage/storage.ts";
import { test } from "../vitest/fixtures.ts";
import { cached } from "./cache.ts";

test("an entry of a version 1 cache is found with no download", async ({ scratch }) => {
  await cp(join(import.meta.dirname, "../../fixtures/formats/cache"), scratch, { recursive: true });
  const unreachable = { uri: "s3://bucket/run" } as Storage;
  const entry = await cached(unreachable, [{ key: "model/it_1.pt", size: 7, version: '"etag"' }], scratch);
  expect(await readFile(join(entry, "model/it_1.pt"), "utf8")).toBe("weights");
});
