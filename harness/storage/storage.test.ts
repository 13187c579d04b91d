import { randomBytes, randomUUID } from "node:crypto";
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CreateBucketCommand } from "@aws-sdk/client-s3";
import { create } from "tar";
import { describe, expect } from "vitest";
import { test as base } from "../vitest/fixtures.ts";
import { unpack } from "./archives.ts";
import { downloadObjects, eachFile } from "./folders.ts";
import { parseLocation } from "./locations.ts";
import { openStorage } from "./open-storage.ts";
import { listAll, pathInside, type Storage } from "./storage.ts";

describe.for(["file", "s3"])("%s storage", (scheme) => {
  const test = base.extend<{ storage: Storage }>({
    async storage({ session: { clients }, scratch }, use) {
      const Bucket = randomUUID();
      await clients.s3.send(new CreateBucketCommand({ Bucket }));
      await use(
        await openStorage(scheme === "s3" ? `s3://${Bucket}/root/` : `file://${scratch}/root`, () => clients.s3),
      );
    },
  });
  const keys = async (storage: Storage, prefix?: string) =>
    (await listAll(storage, prefix)).map(({ key }) => key).sort();

  test("awkward keys are plain text, and a missing one is undefined", async ({ storage }) => {
    const key = "a b/ü+%20?#&<.txt";
    await storage.write(key, "text");
    await storage.write("a bc", "");
    expect(String(await storage.read(key))).toBe("text");
    expect(await keys(storage, "a b")).toEqual([key, "a bc"]);
    expect(await keys(storage.at("a b"))).toEqual(["ü+%20?#&<.txt"]);
    expect([await storage.read("none"), await storage.stat("none"), await storage.stat("a b")]).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
  });

  test("only one of many creators wins", async ({ storage }) => {
    const won = await Promise.all(Array.from({ length: 8 }, (_, writer) => storage.create("lock", `writer ${writer}`)));
    expect(won.filter(Boolean)).toHaveLength(1);
    expect(String(await storage.read("lock"))).toBe(`writer ${won.indexOf(true)}`);
  });

  test("listing and deleting go past a page of 1000", async ({ storage }) => {
    const many = Array.from({ length: 1010 }, (_, index) => `many/${index}`);
    await eachFile(many, (key) => storage.write(key, ""));
    expect(await keys(storage)).toEqual(many.toSorted());
    await storage.delete([...many, "never-there"]);
    expect(await keys(storage)).toEqual([]);
  });

  test.for([0, 8 * 2 ** 20, 20 * 2 ** 20 + 1])(
    "a file of %i bytes comes back the same",
    async (size, { storage, scratch }) => {
      const bytes = randomBytes(size);
      await writeFile(join(scratch, "up"), bytes);
      await storage.upload(join(scratch, "up"), "deep/file");
      await downloadObjects(storage, await listAll(storage), join(scratch, "down"));
      expect((await readFile(join(scratch, "down/deep/file"))).equals(bytes)).toBe(true);
    },
  );

  test("a download fails if the object was replaced after it was listed", async ({ storage, scratch }) => {
    await storage.write("a", "old");
    const listed = await listAll(storage);
    await storage.write("a", "new");
    await expect(downloadObjects(storage, listed, join(scratch, "down"))).rejects.toThrow("Cannot read");
  });
});

base("a missing bucket is an error, not an empty store", async ({ session }) => {
  const storage = await openStorage("s3://no-such-bucket", () => session.clients.s3);
  await expect(listAll(storage)).rejects.toThrow("NoSuchBucket");
});

base("no key and no archive member lands outside its folder", async ({ scratch }) => {
  expect(pathInside("/a", "/etc/x")).toBe("/a/etc/x");
  expect(pathInside("/a", "..b")).toBe("/a/..b");
  expect(() => pathInside("/a", "b/../../x")).toThrow("outside its folder");

  const inner = join(scratch, "inner");
  const file = join(scratch, "bad.tar.gz");
  await mkdir(inner);
  await writeFile(join(scratch, "outside"), "");
  await create({ cwd: inner, file, gzip: true, preservePaths: true }, ["../outside"]);
  await expect(unpack(file, inner)).rejects.toThrow("stay inside it");
});

base("locations are read as people type them", () => {
  expect(parseLocation("S3://bucket/a?b#c")).toEqual({ scheme: "s3", bucket: "bucket", key: "a?b#c" });
  expect(parseLocation("file:///a%20b/run#1")).toEqual({ scheme: "file", path: "/a b/run#1" });
  expect(() => parseLocation("gs://bucket")).toThrow('unknown scheme "gs"');
  expect(() => parseLocation("s3://")).toThrow("names no bucket");
});
