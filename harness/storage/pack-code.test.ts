import { mkdir, mkdtemp, readFile, rm, symlink, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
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
      const copy = await mkdtemp(join(scratch, "copy"));
      await packCode({ folder, entries }, archive, options);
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
  const extraFiles = { "train.py": "replaced", "tools/large": "é".repeat(100_001), empty: "", a: "1", b: "2", c: "3" };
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

async function add(folder: string, files: Record<string, string>): Promise<void> {
  for (const [name, content] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), content);
  }
}

const addedIn = (contents: object) => Object.keys(contents).filter((name) => !FILES.includes(name));

test("credentials and environments stay behind, also behind links, until they are named", async ({
  packed,
  folder,
  scratch,
}) => {
  await add(scratch, { "home/.aws/credentials": "" });
  await symlink("../home/.aws/credentials", join(folder, "innocent"));
  await add(folder, {
    ".env.example": "",
    "data/.env": "",
    ".ssh/config": "",
    "deploy.pem": `-----BEGIN ${"PRIVATE"} KEY-----`,
    "ca.pem": "-----BEGIN CERTIFICATE-----",
    "py 3/pyvenv.cfg": "",
    "tools/conda-meta/history": "",
    "venv/wrappers.py": "",
  });
  const said: string[] = [];
  const ordinary = [".env.example", "ca.pem", "venv/wrappers.py"];
  expect(addedIn(await packed({ also: ["data/**"], progress: (line) => said.push(line) }))).toEqual(ordinary);
  expect(said.join("\n")).toMatch(/Packed .*: \d+ bytes.*credentials: .ssh, data\/.env, deploy.pem, innocent\./s);
  expect(said.join("\n")).toContain("SPOTCHECK_PACK_ALSO='data/**,py?3,tools'");
  expect(addedIn(await packed({ also: ["py?3", "data/.env", ".ssh/config"] })).sort()).toEqual(
    [...ordinary, ".ssh/config", "data/.env", "py 3/pyvenv.cfg"].sort(),
  );
});

test.for(["repository", "plain folder"])(
  "in a %s, what git ignores goes if it is read or asked for",
  async (kind, { packed, folder }) => {
    const files = ["out/read", "out/unread", "out/deep/a.npy", "a.log", 'é "quoted"', "inner/kept", "inner/own"];
    await add(folder, Object.fromEntries(files.map((name) => [name, ""])));
    await add(folder, { ".gitignore": "out/\n*.log\n", "inner/.gitignore": "own", ".env": "" });
    await symlink("a.log", join(folder, "link"));
    await rm(join(folder, ".git"), { recursive: true });
    if (kind === "repository") for (const each of [folder, join(folder, "inner")]) await execa("git", ["init", each]);

    const gitIgnored = { unlessRead: new Set(["out/read", ".env"]) };
    expect(addedIn(await packed({ gitIgnored, also: ["**/*.npy"] }))).toEqual([
      ".gitignore",
      "inner/.gitignore",
      "inner/kept",
      "out/deep/a.npy",
      "out/read",
      'é "quoted"',
    ]);
  },
);

test("a tracked file goes whatever .gitignore says, and the rules above the folder count", async ({
  packed,
  folder,
  scratch,
}) => {
  await rm(join(folder, ".git"), { recursive: true });
  await add(scratch, { ".gitignore": "data\nlib\n" });
  await execa("git", ["init"], { cwd: scratch });
  await execa("git", ["add", "--force", "data"], { cwd: folder });
  expect(Object.keys(await packed({ gitIgnored: { unlessRead: new Set() } }))).toEqual([
    "@odd.py",
    "data/rows.csv",
    "train.py",
  ]);
});

test("a folder that goes whole leaves only the evidence, and warns of credentials", async ({ packed, folder }) => {
  await add(folder, { ".aws/config": "", ".spotcheck/history.jsonl": "" });
  const said: string[] = [];
  const contents = await packed({ whole: true, progress: (line) => said.push(line) });
  expect(Object.keys(contents).sort()).toEqual([...FILES, ".aws/config"].sort());
  expect(said).toEqual([expect.stringContaining("these credentials go to S3: .aws. Move")]);
});
