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

// Built from pieces, so that no scanner takes this file for holding one.
const TOKEN = ["hf", "aB3xK9mQ".repeat(4)].join("_");
const HEX = "0a1b2c3d4e".repeat(4);

test("a file stays behind for its name or for what it holds, until it is named", async ({ packed, folder }) => {
  const files = {
    credentials: "",
    "PROD.ENV": "",
    "dev_accessKeys (1).csv": "",
    "hf_token.txt": "",
    "secrets.yaml": "",
    "secrets/wandb": "",
    "token.txt": "abcdefgh\n",
    "wandb.key": HEX,
    "conf/db.yaml": "db:\n  password: sunshine\n",
    "conf/db.json": '{"url": "postgres://me:sunshine@db/runs"}',
    "conf/.env.example": `ANYTHING=${TOKEN}`,
    "env.sh": "export WANDB_API_KEY=a1b2c3d4 && python train.py",
    "explore.ipynb": JSON.stringify({ source: ['connect(password="sun-shine")'] }),
    "lib/a.py": `import wandb\n\nwandb.login(key="${HEX}")`,
    "lib/b.py": `os.environ["WANDB_API_KEY"] = "${HEX}"`,
    "lib/c.py": `key = os.getenv("VENDOR_KEY", "${HEX}")`,
    "lib/d.py": 'api_key: str = "sun-shine"',
    "lib/e.py": 'parser.add_argument("--password", default="sun-shine")',
    "lib/known.py": 'login("from-the-dotenv-1")',
    "args.pickle": `\x80\0X${TOKEN}\0`,
  };
  await add(folder, { ...files, ".env": "API_KEY=from-the-dotenv-1" });
  await writeFile(join(folder, "wide.ini"), "\ufeffpassword = sunshine\r\n", "utf16le");
  const said: string[] = [];
  expect(addedIn(await packed({ also: ["lib/**"], progress: (line) => said.push(line) }))).toEqual([]);
  expect(said.join("\n")).toContain("lib/a.py (line 3)");
  expect(addedIn(await packed({ also: ["lib/a.py", "secrets.yaml"] }))).toEqual(["lib/a.py", "secrets.yaml"]);
});

test("code and data that only speak of secrets go", async ({ packed, folder }) => {
  const files = {
    "lib/secrets.py": `token = tokenizer(x)
password = os.environ["DB_PASSWORD"]
password = hunter_password
def login(password: str, api_key: Optional[str] = None, token=args.hf_token2): ...
hf_token = os.getenv("HF_TOKEN", "")
API_KEY = "api_key"
TOKEN_VARIABLE, api_key = "HF_TOKEN", "EMPTY"
client(api_key="your-key-here", secret="arn:aws:secretsmanager:us-west-2:1:secret:Prod-a1b2c3")
url = f"postgres://{user}:{password}@db" or "postgres://user:password@db" or "s://%s:%s@db"
headers = {"Authorization": f"Bearer {token}", "password": "Enter the password"}
token, pad_token, sep_token = "hello", "<|endoftext|>", "separator-number-1"
if key.startswith("-----BEGIN ${"PRIVATE"} KEY-----"): ...`,
    "credentials/__init__.py": "",
    "run.sh": 'export HF_TOKEN=$(cat ~/token) API_KEY="$KEY"\npython train.py --token $HF_TOKEN',
    "conf/a.yaml": `password: \${oc.env:DB_PASSWORD}\napi_key: null\ncredentials: /etc/gcp.json\nauth: kerberos`,
    "secrets.example.yaml": "password: changeme",
    "vocab.json": '{"password": 287121, "token": 19205, "secret": 21078}',
    "tokens.txt": "password\nsecret",
    "special_tokens_map.json": '{"bos_token": "<|startoftext|>"}',
    "secret_garden.txt": "He asked for the password: nobody knew it.",
    "package.json": '{"@inquirer/password": "^5.3.2"}',
    "node_modules/a/index.js": 'const password = "sun-shine";',
  };
  await add(folder, files);
  expect(addedIn(await packed()).sort()).toEqual(Object.keys(files).sort());
});

test("a secret in a script that the run read stops the packing, at any size", async ({ packed, folder }) => {
  await add(folder, { "train.py": `${"#\n".repeat(2 ** 20)}login("${TOKEN}")` });
  await rm(join(folder, ".git"), { recursive: true });
  const gitIgnored = { unlessRead: new Set(["train.py"]) };
  await expect(packed({ gitIgnored })).rejects.toThrow(/^Line 1048577 of .*train.py holds a secret.*='train.py'/);
  expect(await packed({ gitIgnored, also: ["train.py"] })).toHaveProperty(["train.py"]);
});
