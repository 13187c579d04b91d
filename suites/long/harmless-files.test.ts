// @module-tag long

import { existsSync, readdirSync, readFileSync } from "node:fs";
import { chmod, mkdir, rename, rm, symlink, truncate, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect } from "spotcheck/vitest";
import { globSync } from "tinyglobby";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { type Parts, programOf } from "../../fixtures/misleading/program.ts";
import { killProcessesMentioning } from "../../fixtures/processes.ts";
import { contentsOf, PROTECTED, SYSTEMS, type System } from "../../fixtures/systems/systems.ts";
import { test } from "../../fixtures/systems/test.ts";

const ALL = Object.keys(SYSTEMS) as System[];
const train = (folder: string, twin = "sound") => ["--", "python", "train.py", folder, twin];
const making = (parts: Parts = {}) =>
  // With no tracer the folder is sampled, and a program must last long enough for that.
  programOf({
    when: "time.sleep(0.015) or step % 4 == 0",
    ...parts,
    before: `folder.mkdir(exist_ok=True)\n${parts.before ?? ""}`,
  });
const FINISHED = '{"step": 12, "weight": 1, "momentum": 0, "average": 1}';

const CARELESS = making({
  tell: 'print(f"step={step} loss={loss:.6f}"); open("results.csv", "a").write("1\\n")',
  after: 'open("model.bin", "w").write("new"); shutil.rmtree("old", ignore_errors=True)',
});
const PRECIOUS = { "model.bin": "precious", "results.csv": "0\n", "old/run": "kept" };

describe.for(ALL)("%s", (system) => {
  test.for(["{checkpoint_dir}", "out"])(
    "a careless program that saves to %s changes no file",
    async (into, { spotcheck, folder }) => {
      const cwd = await folder({ "train.py": CARELESS, ...PRECIOUS });
      const before = contentsOf(cwd);
      const { exitCode, all } = await spotcheck(["verify", ...train(into)], { cwd, system });
      expect(exitCode, all).toBe(0);
      expect(contentsOf(cwd)).toEqual(before);
      expect(/^This system gives no private mounts.*\nRunning/.test(all)).toBe(system.includes("no mounts"));
    },
  );

  test("a fixed folder starts empty, and keeps its files", async ({ spotcheck, folder }) => {
    const cwd = await folder({ "train.py": making(), "out/state": FINISHED });
    const { exitCode, all } = await spotcheck(["verify", "--checkpoint-dir=out", ...train("out", "broken")], {
      cwd,
      system,
    });
    expect([exitCode, all]).toEqual([1, expect.stringContaining("diverged after any kill")]);
    expect(contentsOf(join(cwd, "out"))).toEqual({ state: FINISHED });
  });

  test("two sweeps and a live job share a fixed folder, and the job loses nothing", async ({ spotcheck, folder }) => {
    const cwd = await folder({ "train.py": making({ before: "time.sleep(0.05)" }), "out/state": FINISHED });
    const sweeps = Promise.all(
      [1, 2].map(() => spotcheck(["verify", "--checkpoint-dir=out", ...train("out")], { cwd, system })),
    );
    const saved: string[] = [];
    const save = async (name: string) => {
      await mkdir(join(cwd, "out"), { recursive: true });
      await writeFile(join(cwd, "out", name), name);
      saved.push(name);
    };
    let count = 0;
    // The folder may go between the two calls, and a real job would then fail to save as well.
    const job = setInterval(() => save(`job-${count++}`).catch(() => {}), 50);
    const ended = await sweeps.finally(() => clearInterval(job));

    expect(Object.values(contentsOf(cwd))).toEqual(expect.arrayContaining([FINISHED, ...saved]));
    expect(readFileSync(join(cwd, "out/state"), "utf8")).toBe(FINISHED);
    const said = ended.map(({ all }) => all).join("\n");
    if (PROTECTED.includes(system))
      expect(
        ended.map(({ exitCode }) => exitCode),
        said,
      ).toEqual([0, 0]);
    else expect(said).toMatch(/Another process writes to .*out\.spotcheck-kept/);
  });

  test("clean keeps what a real run saved after a sweep and its reaper were killed", async ({
    spotcheck,
    folder,
    scratch,
    onTestFinished,
  }) => {
    const env = { TMPDIR: join(scratch, "tmp") };
    await mkdir(env.TMPDIR);
    const cwd = await folder({
      "train.py": making({ before: 'print("begun", flush=True); time.sleep(600)' }),
      "out/state": "old",
    });
    const sweep = spotcheck(["verify", "--checkpoint-dir=out", ...train("out")], { cwd, system, env });
    const outputs = () => globSync("spotcheck-*/sweep-*/*.out", { cwd: env.TMPDIR, absolute: true });
    await expect.poll(() => outputs().map((file) => readFileSync(file, "utf8"))).toContain("begun\n");
    const children = readFileSync(`/proc/${sweep.pid}/task/${sweep.pid}/children`, "utf8").trim().split(" ");
    const reaper = children.find((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8").includes("reaper-main"));
    // Each command here gets a user namespace of its own, from which `clean` cannot read the labels of another's processes.
    if (system === "as another user") onTestFinished(() => killProcessesMentioning(env.TMPDIR));
    process.kill(Number(reaper), "SIGKILL");
    sweep.kill("SIGKILL");
    await sweep;
    await mkdir(join(cwd, "out"), { recursive: true });
    await writeFile(join(cwd, "out/new"), "trained for real");

    const { all } = await spotcheck(["clean"], { cwd, system, env });
    expect(readFileSync(join(cwd, "out/new"), "utf8")).toBe("trained for real");
    expect(Object.values(contentsOf(cwd))).toContain("old");
    expect(all.includes("Both copies are kept")).toBe(!PROTECTED.includes(system));
    expect(readdirSync(env.TMPDIR)).toEqual([]);
  });
});

describe.for(PROTECTED)("%s", (system) => {
  test("a file that the killed run wrote outside its checkpoint is named", async ({ spotcheck, folder }) => {
    const source = making({
      fault: 'if BROKEN and start: s["weight"] = float(open("weight").read()) if os.path.exists("weight") else 5.0',
      save: 'open("weight", "w").write(str(s["weight"])); publish(s)',
    });
    const cwd = await folder({ "train.py": source });
    expect((await spotcheck(["verify", ...train("{checkpoint_dir}")], { cwd, system })).exitCode).toBe(0);
    const { all } = await spotcheck(["verify", ...train("{checkpoint_dir}", "broken")], { cwd, system });
    expect(all).toMatch(/diverged after any kill.*looks for weight, which the killed run wrote outside/s);
  });

  test("a deletion of the user's file is part of the state, and is replayed", async ({ spotcheck, folder }) => {
    const source = making({
      before: 'start or (shutil.rmtree("stale"), os.mkdir("stale"), os.remove("once"))\nassert not os.listdir("stale")',
    });
    const cwd = await folder({ "train.py": source, "stale/file": "x", once: "x" });
    const { all } = await spotcheck(["verify", ...train("out", "broken")], { cwd, system });
    const replays = [...all.matchAll(/^(\S+) after .*?^ {2}replay .*? replay (\S+)$/gms)];
    expect(
      replays.map(([, kind]) => kind),
      all,
    ).toEqual(["restart-failed", "diverged"]);
    for (const [, kind, finding = ""] of replays)
      expect((await spotcheck(["replay", finding], { cwd, system })).all).toContain(`FAIL ${kind}`);
  });

  test("a large file costs no copy and is not changed", async ({ spotcheck, folder }) => {
    const cwd = await folder({
      "train.py": making({ before: 'assert open("data").read(4) == "data"\nBROKEN and open("data", "w")' }),
      data: "data",
    });
    await truncate(join(cwd, "data"), 1000 * 2 ** 30);
    expect((await spotcheck(["verify", ...train("out")], { cwd, system })).exitCode).toBe(0);
    if (system !== "with no mounts") return;
    const { exitCode, all } = await spotcheck(["verify", ...train("out", "broken")], { cwd, system });
    expect([exitCode, all]).toEqual([2, expect.stringMatching(/tried to change \S+\/data, which was refused/)]);
    expect((await execa("head", ["-c4", "data"], { cwd })).stdout).toBe("data");
  });
});

test.for([
  [4, "The first run resumed from out/state, which was already there"],
  [12, "If it found a finished run's checkpoint"],
] as const)(
  "a checkpoint of step %i that was already there is pointed out",
  async ([step, words], { spotcheck, folder }) => {
    const cwd = await folder({ "train.py": making(), "out/state": FINISHED.replace("12", String(step)) });
    const { exitCode, all } = await spotcheck(["verify", ...train("out")], { cwd });
    expect([exitCode, all]).toEqual([3, expect.stringMatching(new RegExp(`${words}.*--checkpoint-dir`))]);
  },
);

test("a log outside the checkpoint is not blamed for a fault", async ({ spotcheck, folder }) => {
  const source = making({
    tell: 'print(f"step={step} loss={loss:.6f}"); os.path.exists("log"); open("log", "a").write("a step\\n")',
  });
  const cwd = await folder({ "train.py": source });
  const { all } = await spotcheck(["verify", ...train("{checkpoint_dir}", "broken")], { cwd });
  expect([all.includes("diverged after any kill"), all.includes("looks for log")], all).toEqual([true, false]);
});

test("unprotected, a restart that leans on a real file elsewhere earns no pass", async ({
  spotcheck,
  folder,
  scratch,
}) => {
  const path = (step: string) => `f"${scratch}/weight-{${step}}"`;
  const source = making({
    fault: `if start: s["weight"] = float(open(${path("start")}).read())`,
    save: `open(${path("step")}, "w").write(str(s["weight"])); publish(s)`,
  });
  const { exitCode, all } = await spotcheck(["verify", "--unprotected", ...train("out")], {
    system: "with no mounts",
    cwd: await folder({ "train.py": source }),
  });
  expect([exitCode, all]).toEqual([3, expect.stringContaining(`Restarts use ${scratch}/weight-`)]);
});

test("without mounts, a program that goes to its folder by the real path gets it only if it is empty, or if asked", async ({
  spotcheck,
  folder,
}) => {
  const cwd = await folder({ "out/state": FINISHED });
  await writeFile(join(cwd, "train.py"), making().replace("pathlib.Path(sys.argv[1])", `pathlib.Path("${cwd}/out")`));
  const before = contentsOf(cwd);
  const sweep = (...flags: string[]) =>
    spotcheck(["verify", "--checkpoint-dir=out", ...flags, ...train("")], { cwd, system: "with no mounts" });
  expect(await sweep()).toMatchObject({ exitCode: 2, all: expect.stringMatching(/is not empty.*--unprotected/) });
  expect(await sweep("--unprotected")).toMatchObject({ exitCode: 0, all: expect.stringContaining("wait in") });
  expect(contentsOf(cwd)).toEqual(before);
  await rm(join(cwd, "out/state"));
  expect(await sweep()).toMatchObject({ exitCode: 0 });
  expect(readdirSync(join(cwd, "out"))).toEqual([]);
});

test("a folder that was set aside is refused to a second sweep, and comes back after SIGKILL", async ({
  spotcheck,
  folder,
}) => {
  const cwd = await folder({ "train.py": making({ before: "time.sleep(600)" }), "out/state": FINISHED });
  const before = contentsOf(cwd);
  const start = () =>
    spotcheck(["verify", "--checkpoint-dir=out", ...train("out")], {
      cwd,
      system: "with no mounts and no tracer",
    });
  const sweep = start();
  await expect.poll(() => existsSync(join(cwd, "out.spotcheck-saved/moved"))).toBe(true);
  expect((await start()).all).toContain("Another sweep is using");
  sweep.kill("SIGKILL");
  await expect.poll(() => readdirSync(cwd).filter((name) => name.startsWith("out"))).toEqual(["out"]);
  expect(contentsOf(cwd)).toEqual(before);
});

test("clean puts back what the first release set aside, unless the folder has been used since", async ({
  spotcheck,
  folder,
  scratch,
}) => {
  const cwd = await folder({
    "a.spotcheck-saved/files/old": "a",
    "a.spotcheck-saved/moved": "",
    "b.spotcheck-saved/files/old": "b",
    "b.spotcheck-saved/moved": "",
    "b/new": "new",
  });
  const run = await folder({
    "owner-pid": "4194304",
    "sweep-a/set-aside": join(cwd, "a"),
    "sweep-b/set-aside": join(cwd, "b"),
  });
  await rename(run, join(scratch, "spotcheck-0123456789ab"));
  const { all } = await spotcheck(["clean"], { cwd, env: { TMPDIR: scratch } });
  expect(contentsOf(cwd)).toMatchObject({ "a/old": "a", "b/new": "new", "b.spotcheck-saved/files/old": "b" });
  expect(all).toContain(`Both copies are kept: ${cwd}/b.spotcheck-saved/files`);
});

describe("awkward folders", () => {
  test.for(PROTECTED)("a dangling link, %s", async (system, { spotcheck, folder, scratch }) => {
    const cwd = await folder({ "train.py": programOf({}) });
    await symlink(join(scratch, "not/yet"), join(cwd, "out"));
    const { exitCode, all } = await spotcheck(["verify", "--checkpoint-dir=out", ...train("out")], { cwd, system });
    expect(exitCode, all).toBe(0);
    expect(existsSync(join(scratch, "not/yet"))).toBe(false);
  });

  test.for([
    ["as this user", ["--checkpoint-dir=out"], /PASS.*^precious/ms],
    ["as this user", [], /PASS.*^precious/ms],
    ["as another user", ["--checkpoint-dir=out"], /PASS.*^precious/ms],
    ["as another user", [], /PASS.*^precious/ms],
    [
      "with no mounts and no tracer",
      ["--checkpoint-dir=out", "--unprotected"],
      /is a mount point.*\{checkpoint_dir\}.*^precious/ms,
    ],
  ] as const)("a mount point, %s, with %j", async ([system, flags, expected], { folder }) => {
    const cwd = await folder({ "train.py": making(), "out/hidden": "" });
    const script = 'mount -t tmpfs none out && echo precious > out/model && { "$@"; cat out/*; }';
    const command = [
      ...SYSTEMS[system],
      process.execPath,
      SPOTCHECK,
      "verify",
      ...flags,
      "--",
      "python3",
      "train.py",
      "out",
      "sound",
    ];
    const privileged = process.getuid?.() === 0 ? [] : ["--map-root-user"];
    const { all } = await execa("unshare", [...privileged, "--mount", "sh", "-c", script, "sh", ...command], {
      cwd,
      all: true,
    });
    if (privileged.length === 0 || flags.length > 0) expect(all).toMatch(expected);
    expect(all).toMatch(/^precious$/m);
  });

  test("a read-only working folder", async ({ spotcheck, folder, scratch }) => {
    const cwd = await folder({ "train.py": making() });
    await chmod(cwd, 0o555);
    const invocation = { cwd, system: "as another user", env: { TMPDIR: scratch } } as const;
    const { exitCode, all } = await spotcheck(
      ["verify", "--json=report.json", ...train("{checkpoint_dir}", "broken")],
      invocation,
    );
    expect([exitCode, all]).toEqual([
      2,
      expect.stringMatching(/temporary folder.*FAIL 1 finding.*Cannot write the report report.json/s),
    ]);
    expect((await spotcheck(["verify", ...train("{checkpoint_dir}")], invocation)).exitCode).toBe(0);
  });

  test("a hard link into another file system", async ({ spotcheck, folder }) => {
    const cwd = await folder({
      "train.py": making({ before: 'os.path.exists(folder / "code") or os.link("train.py", folder / "code")' }),
    });
    const { exitCode, all } = await spotcheck(["verify", ...train("{checkpoint_dir}")], { cwd });
    expect([exitCode, all]).toEqual([2, expect.stringContaining("from one file system to another")]);
    expect((await spotcheck(["verify", ...train("out")], { cwd })).exitCode).toBe(0);
  });
});

const GITHUB_TOKEN = ["ghp", "Zx9".repeat(12)].join("_");

test.for(PROTECTED)("no secret reaches a report, a history or a replay, %s", async (system, { spotcheck, folder }) => {
  const source = making({
    before:
      'told = f"{sys.argv} {os.environ[\'DATABASE_URL\']} {os.environ[\'WANDB_KEY\']} {os.environ[\'CI\']} " + open(".env").read().split("=")[1]\nprint(told); (folder / "settings").write_text(told); assert not start, told',
  });
  const cwd = await folder({ "train.py": source, ".env": "SERVICE_PASSWORD=Hidden7in7dotenv" });
  const flags =
    "--wandb_key Hidden1by1flag +auth.token=Hidden2by2hydra --db postgres://me:Hidden3in3url@db/x --password=Hidden4by4name";
  const env = {
    DATABASE_URL: "mysql://me:Hidden5in5variable@db/x",
    WANDB_KEY: "Hidden6by6variable",
    CI: GITHUB_TOKEN,
  };
  const command = ["sh", "-c", `API_TOKEN=Hidden8in8shell python train.py {checkpoint_dir} sound ${flags}`];
  const { exitCode, all } = await spotcheck(["verify", "--json=r.json", "--junit=r.xml", "--", ...command], {
    cwd,
    system,
    env,
  });
  const written = await execa("grep", ["-rlE", `Hidden[0-9]|${GITHUB_TOKEN}`, ".spotcheck", "r.json", "r.xml"], {
    cwd,
    reject: false,
  });
  expect([exitCode, written.stdout, /Hidden\d|ghp_/.test(all)], all).toEqual([1, "", false]);
  expect(all).toMatch(/needs +SPOTCHECK_SECRET_1/);
  const replayed = await spotcheck(["replay", / replay (\S+)$/m.exec(all)?.[1] ?? ""], { cwd, system });
  expect(replayed.all).toContain("Put it in the variable SPOTCHECK_SECRET_");
});
