// @module-tag long
// A run's network holds itself and the private S3, and nothing else.
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { programOf } from "../../fixtures/misleading/program.ts";
import { startServers } from "../../fixtures/systems/servers.ts";
import { PROTECTED, SYSTEMS } from "../../fixtures/systems/systems.ts";
import { test as base } from "../../fixtures/systems/test.ts";
import { toolPython } from "../../scripts/tools.ts";

const test = base.extend("servers", async ({ folder }, { onCleanup }) => {
  const servers = await startServers(await folder({}));
  onCleanup(servers.close);
  return servers;
});

const framework = (name: string) => join(import.meta.dirname, "../../fixtures/frameworks", name);
const TRAIN = ["--", "python", "train.py", "{checkpoint_dir}", "sound"];
const REMEDIES = "fill its cache first.*--network all";
/** For programs that would call out if a sweep let them. */
const OFFLINE = [
  "unshare",
  ...(process.getuid?.() === 0 ? [] : ["--map-root-user"]),
  "--net",
  "sh",
  "-c",
  'ip link set lo up && exec "$@"',
  "sh",
];
const fetching = (url: string) => `__import__("urllib.request").request.urlopen("${url}").read()`;

describe.for(PROTECTED)("%s", (system) => {
  test("a tracker hears from no run, until the network is opened", async ({ spotcheck, folder, servers }) => {
    const source = programOf({ before: `try: ${fetching(`http://localhost:${servers.tcp}`)}\nexcept OSError: pass` });
    const cwd = await folder({ "train.py": source });
    const { exitCode, all } = await spotcheck(["verify", ...TRAIN], { cwd, system });
    expect([exitCode, servers.visits()], all).toEqual([0, 0]);
    expect(all).toContain(`127.0.0.1:${servers.tcp}`);
    await spotcheck(["verify", "--preview", "--network=all", ...TRAIN], { cwd, system });
    expect(servers.visits()).toBe(1);
  });

  test("a database behind a socket file is kept away too, and is there when the network is", async ({
    spotcheck,
    folder,
    servers,
  }) => {
    const source = programOf({ before: `import socket; socket.socket(socket.AF_UNIX).connect("${servers.file}")` });
    const cwd = await folder({ "train.py": source });
    const { exitCode, all } = await spotcheck(["verify", ...TRAIN], { cwd, system });
    expect([exitCode, servers.visits(), all]).toEqual([
      2,
      0,
      expect.stringMatching(`reach ${servers.file}.*${REMEDIES}`),
    ]);
    expect((await spotcheck(["verify", "--preview", "--network=all", ...TRAIN], { cwd, system })).exitCode).toBe(0);
  });

  test.for([
    ["https://weights.example.test/model", `reach weights.example.test.*${REMEDIES}`],
    ["https://bucket.s3.eu-west-1.amazonaws.com/key", "reach bucket.s3.eu-west-1.amazonaws.com.*AWS_ENDPOINT_URL_S3"],
  ] as const)(
    "a program that fails for want of %s is told what to do",
    async ([url, advice], { spotcheck, folder }) => {
      const cwd = await folder({ "train.py": programOf({ before: fetching(url) }) });
      const invocation = { cwd, through: [...OFFLINE, ...SYSTEMS[system]], env: { https_proxy: "http://127.0.0.1:9" } };
      expect(await spotcheck(["verify", ...TRAIN], invocation)).toMatchObject({
        exitCode: 2,
        all: expect.stringMatching(advice),
      });
    },
  );

  test("XGBoost's workers meet at their tracker", async ({ spotcheck, folder }) => {
    const command = ["--", "python", framework("xgboost_tracker.py"), "{checkpoint_dir}"];
    const { exitCode, all } = await spotcheck(["verify", ...command], { cwd: await folder({}), system });
    expect([exitCode, all.includes("tried to reach")], all).toEqual([0, false]);
  });
});

test("a library cannot call out while the warm interpreter imports it", async ({
  spotcheck,
  folder,
  servers,
  machine,
}) => {
  const env = { PYTHONUSERBASE: await folder({}) };
  const libraries = (await execa(machine.python, ["-m", "site", "--user-site"], { env })).stdout;
  const source = `try: ${fetching(`http://127.0.0.1:${servers.tcp}`)}\nexcept OSError: pass`;
  await execa("sh", ["-c", 'mkdir -p "$1" && cat >"$1/library.py"', "sh", libraries], { input: source });
  const cwd = await folder({ "train.py": `import library\n${programOf({})}` });
  const { exitCode, all } = await spotcheck(["verify", ...TRAIN], { cwd, env });
  expect([exitCode, servers.visits()], all).toEqual([0, 0]);
});

test("a program that waits for a host is ended, and the host is named", async ({ spotcheck, folder, servers }) => {
  const source = programOf({
    before: `while True:\n    try: ${fetching(`http://127.0.0.1:${servers.tcp}`)}; break\n    except OSError: print("retrying"); time.sleep(1)`,
  });
  expect(await spotcheck(["verify", ...TRAIN], { cwd: await folder({ "train.py": source }) })).toMatchObject({
    exitCode: 2,
    all: expect.stringMatching(`waits for the network.*127.0.0.1:${servers.tcp}.*${REMEDIES}`),
  });
});

test("a restart that fails only for want of the network is no finding, and a crash that is reported still is", async ({
  spotcheck,
  folder,
  servers,
}) => {
  const call = fetching(`http://127.0.0.1:${servers.tcp}`);
  const needy = await folder({ "train.py": programOf({ before: `start and ${call}` }) });
  expect(await spotcheck(["verify", ...TRAIN], { cwd: needy })).toMatchObject({
    exitCode: 3,
    all: expect.stringMatching(`may only have lacked the network.*${servers.tcp}.*${REMEDIES}`),
  });
  const reporting = `if start:\n    try: ${call}\n    except OSError: pass\n    raise KeyError("optimizer")`;
  const broken = await folder({ "train.py": programOf({ before: reporting }) });
  expect(await spotcheck(["verify", ...TRAIN], { cwd: broken })).toMatchObject({ exitCode: 1 });
});

test("restarts that listen on one port run side by side, even one that the user's server has", async ({
  spotcheck,
  folder,
  servers,
}) => {
  const before = `import socket
server = socket.create_server(("127.0.0.1", ${servers.tcp})); time.sleep(0.05)
socket.create_connection(("localhost", ${servers.tcp}))`;
  const { exitCode, all } = await spotcheck(["verify", "--jobs=2", ...TRAIN], {
    cwd: await folder({ "train.py": programOf({ before }) }),
  });
  expect([exitCode, servers.visits(), all]).toEqual([0, 0, expect.stringContaining("2 at a time")]);
});

test("a cached Hugging Face model loads with no flag, and one that is not cached is named", async ({
  spotcheck,
  folder,
}) => {
  const revision = "0".repeat(40);
  const hub = await folder({
    "models--team--tiny/refs/main": revision,
    [`models--team--tiny/snapshots/${revision}/config.json`]: "{}",
  });
  const before =
    'from huggingface_hub import hf_hub_download; open(hf_hub_download(os.environ["MODEL"], "config.json"))';
  const cwd = await folder({ "train.py": programOf({ before }) });
  const sweep = (MODEL: string) =>
    spotcheck(["verify", ...TRAIN], { cwd, through: OFFLINE, env: { HF_HUB_CACHE: hub, MODEL } });
  const cached = await sweep("team/tiny");
  expect([cached.exitCode, cached.all.includes("tried to reach")], cached.all).toEqual([0, false]);
  expect(await sweep("team/other")).toMatchObject({
    exitCode: 2,
    all: expect.stringMatching(`huggingface.co.*${REMEDIES}`),
  });
});

test("Ray starts its cluster", { timeout: 900_000 }, async ({ spotcheck, folder }) => {
  const command = ["--", await toolPython("ray"), framework("ray_tasks.py"), "{checkpoint_dir}"];
  const invocation = { cwd: await folder({}), through: OFFLINE, env: { RAY_USAGE_STATS_ENABLED: "0" } };
  expect(await spotcheck(["verify", "--faults=kill", ...command], invocation)).toMatchObject({ exitCode: 0 });
});
