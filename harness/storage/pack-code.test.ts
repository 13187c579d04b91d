import { mkdir, readFile, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { expect } from "vitest";
import { test as base } from "../vitest/fixtures.ts";
import { unpack } from "./archives.ts";
import { type PackOptions, packCode } from "./pack-code.ts";
import { walk } from "./walk.ts";

const FILES = ["train.py", "@odd.py", "lib/model.py", "lib/__pycache__/model.pyc", ".git/HEAD", "data/rows.csv"];

type Packed = (options?: PackOptions, entries?: string[]) => Promise<Record<string, string>>;

const test = base.extend<{ folder: string; packed: Packed }>({
  async folder({ scratch }, use) {
    const folder = join(scratch, "code");
    for (const name of FILES) {
      await mkdir(dirname(join(folder, name)), { recursive: true });
      await writeFile(join(folder, name), name);
    }
    await use(folder);
  },
  packed: ({ scratch, folder }, use) =>
    use(async (options, entries) => {
      const archive = join(scratch, "code.tar.gz");
      const copy = join(scratch, "copy");
      await packCode({ folder, entries }, archive, options);
      await mkdir(copy);
      await unpack(archive, copy);
      const contents: Record<string, string> = {};
      for await (const { key } of walk(copy)) contents[key] = await readFile(join(copy, key), "utf8");
      return contents;
    }),
});

test("caches, version control and what the caller picks stay behind", async ({ packed }) => {
  const contents = await packed({ leaveOut: (path) => path === "data" });
  expect(Object.keys(contents)).toEqual(["@odd.py", "lib/model.py", "train.py"]);
});

test("extra files are added, and replace the code's own", async ({ packed }) => {
  const extraFiles = { "train.py": "replaced", "tools/large": "é".repeat(100_001), empty: "" };
  expect(await packed({ extraFiles }, ["train.py", "lib"])).toEqual({ ...extraFiles, "lib/model.py": "lib/model.py" });
});

test("a link travels as its target", async ({ packed, folder, scratch }) => {
  await writeFile(join(scratch, "shared.py"), "shared");
  await symlink("../shared.py", join(folder, "link.py"));
  expect(await packed()).toMatchObject({ "link.py": "shared" });
});

test("a broken link is named", async ({ packed, folder }) => {
  await symlink("gone.py", join(folder, "link.py"));
  await expect(packed()).rejects.toThrow("link.py");
});
