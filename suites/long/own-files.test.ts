// @module-tag long
// Every write of a run, anywhere, stays its own.
import { readdirSync, readFileSync } from "node:fs";
import { chmod, chown, mkdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import type { SweepReport } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { SPOTCHECK } from "../../fixtures/checkout.ts";
import { type Parts, programOf } from "../../fixtures/misleading/program.ts";
import { contentsOf, PROTECTED, SYSTEMS } from "../../fixtures/systems/systems.ts";
import { test } from "../../fixtures/systems/test.ts";

const LAYERED = PROTECTED.filter((system) => system !== "with no mounts");
const train = (folder: string, twin = "sound") => ["--", "python", "train.py", folder, twin];
const reportIn = (cwd: string): SweepReport => JSON.parse(readFileSync(join(cwd, "report.json"), "utf8"));

/** It keeps its newest two saves in the folder that it is given. */
const rotating = (parts: Parts = {}) =>
  programOf({
    load: '(folder := folder.expanduser()) and read(max((each.name for each in folder.glob("ckpt-*")), default="none")) or dict(FRESH)',
    save: 'publish(s, f"ckpt-{step:02}")\nfor old in sorted(folder.glob("ckpt-*"))[:-2]: old.unlink()',
    ...parts,
  });
const saveOf = (step: number) => `{"step": ${step}, "weight": 4, "momentum": 0, "average": 4}`;

const PLACES = [
  ["../runs", "runs"],
  ["~/runs", "home/runs"],
  ["TOP/disk/runs", "disk/runs"],
  ["deep/link", "disk/runs"],
] as const;

const withPlaces = test.extend("places", ({ folder }) => async (files: Record<string, string>) => {
  const top = await folder(files);
  for (const path of ["project/deep", ...PLACES.map(([, real]) => real)])
    await mkdir(join(top, path), { recursive: true });
  await symlink(join(top, "disk/runs"), join(top, "project/deep/link"));
  return { top, cwd: join(top, "project"), env: { HOME: join(top, "home") } };
});

describe.for(PROTECTED)("%s", (system) => {
  withPlaces.for(PLACES)(
    "real checkpoints in %s outlast a preview and a sweep",
    async ([given, real], { spotcheck, places }) => {
      const files = { "project/train.py": rotating(), [`${real}/ckpt-01`]: saveOf(1), [`${real}/ckpt-02`]: saveOf(2) };
      const { top, cwd, env } = await places(files);
      const before = contentsOf(top);
      for (const flag of ["--preview", "--max-points=2"]) {
        const { all } = await spotcheck(["verify", flag, ...train(given.replace("TOP", top))], { cwd, system, env });
        expect(contentsOf(top), all).toEqual(before);
        expect(all).toMatch(
          system === "with no mounts" ? /tried to change \S+, which was refused/ : /step 3 to step 12/,
        );
      }
    },
  );

  test("a temporary folder with a space in its name splits no path in a shell", async ({ spotcheck, folder }) => {
    const top = await folder({ "project/train.py": programOf({}), "my/state": "precious", "my files/keep": "" });
    const before = contentsOf(top);
    const command = ["sh", "-c", "set -- {checkpoint_dir}; python train.py $1 sound"];
    const { exitCode, all } = await spotcheck(["verify", "--", ...command], {
      cwd: join(top, "project"),
      system,
      env: { TMPDIR: join(top, "my files") },
    });
    expect(exitCode, all).toBe(0);
    await expect.poll(() => readdirSync(join(top, "my files"))).toEqual(["keep"]);
    expect(contentsOf(top)).toEqual(before);
  });

  test("a library that writes and caches as it is imported changes nothing", async ({ spotcheck, folder, machine }) => {
    const top = await folder({
      "project/train.py": `import library\n${programOf({})}`,
      "home/.cache/app/index": "old",
    });
    const env = { HOME: join(top, "home"), PYTHONUSERBASE: join(top, "base") };
    const libraries = (await execa(machine.python, ["-m", "site", "--user-site"], { env })).stdout;
    await mkdir(libraries, { recursive: true });
    await writeFile(
      join(libraries, "library.py"),
      `import contextlib, os\nwith contextlib.suppress(OSError): open("${top}/imported", "w")\nopen(os.path.expanduser("~/.cache/app/index"), "a").write("new")`,
    );
    const before = contentsOf(top);
    const { exitCode, all } = await spotcheck(["verify", ...train("{checkpoint_dir}")], {
      cwd: join(top, "project"),
      system,
      env,
    });
    expect([exitCode, contentsOf(top)], all).toEqual([0, before]);
  });

  test("secrets are learned from each .env that the program opens", async ({ spotcheck, folder }) => {
    const source = programOf({
      before:
        'told = [open(path).read().split("=")[1] for path in ("../.env", "conf/.env")]\nprint(*told); (folder / "settings").write_text(str(told)); assert not start, told',
    });
    const top = await folder({
      "project/train.py": source,
      ".env": "DB_PASSWORD=Hidden1above",
      "project/conf/.env": "API_KEY=Hidden2below",
    });
    const cwd = join(top, "project");
    const { exitCode, all } = await spotcheck(["verify", ...train("{checkpoint_dir}")], { cwd, system });
    const written = await execa("grep", ["-rl", "Hidden", ".spotcheck"], { cwd, reject: false });
    expect([exitCode, written.stdout, all.includes("Hidden")], all).toEqual([1, "", false]);
  });

  test("no scheduler command is started, even by a path that is not on PATH", async ({ spotcheck, folder }) => {
    const cwd = await folder({
      "slurm/scancel": "#!/bin/sh\necho cancelled the real job",
      "train.py": 'import subprocess\nsubprocess.run(["slurm/scancel", "7"])\nraise SystemExit(1)',
    });
    await chmod(join(cwd, "slurm/scancel"), 0o755);
    const { exitCode, all } = await spotcheck(["verify", "--network=all", "--", "python", "train.py"], { cwd, system });
    expect([exitCode, all.includes("cancelled")], all).toEqual([2, false]);
    expect(all).toMatch(/tried to start \S+scancel, which was refused/);
  });
});

describe.for(LAYERED)("%s", (system) => {
  withPlaces.for(PLACES)("a program that saves to %s is swept with no flag", async ([given], { spotcheck, places }) => {
    const { top, cwd, env } = await places({ "project/train.py": rotating() });
    const before = contentsOf(top);
    const { exitCode, all } = await spotcheck(["verify", ...train(given.replace("TOP", top))], { cwd, system, env });
    expect([exitCode, contentsOf(top)], all).toEqual([0, before]);
  });

  withPlaces("a torn save outside the working folder is found and replayed", async ({ spotcheck, places }) => {
    const source = rotating({ save: '(folder / f"ckpt-{step:02}").write_text(json.dumps(s))' });
    const { top, cwd, env } = await places({ "project/train.py": source });
    const { all } = await spotcheck(["verify", ...train("~/runs")], { cwd, system, env });
    expect(all).toMatch(new RegExp(`restart-failed after a kill during a save.*${top}/home/runs/ckpt-0`, "s"));
    const replayed = await spotcheck(["replay", / replay (\S+)$/m.exec(all)?.[1] ?? ""], { cwd, system, env });
    expect([replayed.all, readdirSync(join(top, "home/runs"))]).toEqual([
      expect.stringContaining("FAIL restart-failed"),
      [],
    ]);
  });

  test("an installed scontrol that is called by its path meets the stand-in", async ({
    spotcheck,
    folder,
    machine,
  }) => {
    const top = await folder({ "slurm/scontrol": "#!/bin/sh\nexit 1", "project/train.py": programOf({}) });
    await chmod(join(top, "slurm/scontrol"), 0o755);
    const script = `${top}/slurm/scontrol requeue 7 && ${machine.python} train.py out sound`;
    const invocation = { cwd: join(top, "project"), system, env: { PATH: `${top}/slurm:${process.env.PATH}` } };
    const { exitCode, all } = await spotcheck(["verify", "--preview", "--", "sh", "-c", script], invocation);
    expect(exitCode, all).toBe(0);
  });

  test("a mount that is first needed in mid-run gets its layer then", async ({ folder, machine }) => {
    const top = await folder({ "project/train.py": rotating({ before: "os.chdir(folder)" }), "disk/hidden": "" });
    const sweep = [
      ...SYSTEMS[system],
      process.execPath,
      SPOTCHECK,
      "verify",
      "--",
      machine.python,
      "train.py",
      join(top, "disk"),
      "sound",
    ];
    const script =
      'mount -t tmpfs none ../disk && echo precious >../disk/partial && { "$@"; ls ../disk; cat ../disk/*; }';
    const privileged = process.getuid?.() === 0 ? [] : ["--map-root-user"];
    const { all } = await execa("unshare", [...privileged, "--mount", "sh", "-c", script, "sh", ...sweep], {
      cwd: join(top, "project"),
      all: true,
    });
    expect(all).toMatch(/^PASS.*^partial\nprecious$/ms);
  });
});

withPlaces(
  "caches and temporary files are no crash points, and what a restart needs is kept",
  async ({ spotcheck, places }) => {
    const untidy = rotating({
      before: `import tempfile
cache = pathlib.Path.home() / "cache"; cache.mkdir(exist_ok=True)
(cache / "vocabulary").exists() or (cache / "vocabulary").write_text("words"); (cache / "vocabulary").read_text()`,
      tell: `print(f"step={step} loss={loss:.6f}")
(cache / f"batch-{step}").exists() or (cache / f"batch-{step}").write_text("data")
with tempfile.NamedTemporaryFile("w", delete=step > 2) as file: file.write("scratch")
open(pathlib.Path.home() / "../disk/log", "a").write("a step")`,
    });
    const named = rotating({
      before: `name = pathlib.Path.home() / ".app/run-name"; name.parent.mkdir(exist_ok=True)
name.read_text() if start else name.write_text("first")`,
    });
    const { cwd, env } = await places({
      "project/tidy.py": rotating(),
      "project/untidy.py": untidy,
      "project/named.py": named,
    });
    const pointsOf = async (script: string, into: string) => {
      const { exitCode, all } = await spotcheck(
        ["verify", "--json=report.json", "--", "python", script, into, "sound"],
        { cwd, env },
      );
      expect(exitCode, all).toBe(0);
      return reportIn(cwd).points.map(({ description }) => description);
    };
    expect(await pointsOf("untidy.py", "~/new")).toEqual(await pointsOf("tidy.py", "~/new"));
    expect(await pointsOf("named.py", "out")).toContainEqual(expect.stringContaining("run-name"));
  },
);

withPlaces("with a placeholder, only that folder survives a kill", async ({ spotcheck, places }) => {
  const source = programOf({
    fault: 'extra = pathlib.Path.home() / "runs/weight"\nif start: s["weight"] = float(extra.read_text())',
    save: 'extra.write_text(str(s["weight"])); publish(s)',
  });
  const { cwd, env } = await places({ "project/train.py": source });
  const { all } = await spotcheck(["verify", ...train("{checkpoint_dir}")], { cwd, env });
  expect(all).toMatch(/restart-failed after any kill.*looks for \S+runs\/weight, which the killed run wrote outside/s);
});

withPlaces(
  "the newest save is found for --resume, outside the working folder and in a shell's script",
  async ({ spotcheck, places }) => {
    const source = rotating({ load: "json.load(open(sys.argv[3])) if sys.argv[3:] else dict(FRESH)" });
    const { top, cwd, env } = await places({ "project/train.py": source, "it's $mine/keep": "" });
    const folder = `"${join(top, "it's \\$mine")}"`;
    const start = `python train.py ${folder} sound`;
    const resume = `sh -c '${start.replaceAll("'", `'"'"'`)} {latest_checkpoint}'`;
    const { exitCode, all } = await spotcheck(["verify", "--resume", resume, "--", "sh", "-c", start], { cwd, env });
    expect(exitCode, all).toBe(0);
  },
);

test.for(["runs", "../team/deep/runs"])(
  "a team's folder, %s, works for a user who is not root",
  async (into, { spotcheck, folder, skip }) => {
    if (process.getuid?.() !== 0 && !process.env.CI) skip("needs root, to give files to another user");
    const source = rotating({ before: 'open(folder / "log", "a").write("began"); data = open(folder / "../data")' });
    const owned = ["project/runs", "team", "team/deep", "team/deep/runs"];
    const files = ["project/runs/log", "project/runs/partial", "team/deep/runs/log", "team/deep/data", "project/data"];
    const top = await folder({
      "project/train.py": source,
      ...Object.fromEntries(files.map((path) => [path, "ours"])),
    });
    for (const path of [...owned, ...files]) {
      await chown(join(top, path), 999, 4321);
      await chmod(join(top, path), path === "team" ? 0o755 : owned.includes(path) ? 0o2775 : 0o664);
    }
    const before = contentsOf(top);
    const through = ["setpriv", "--groups=4321", "unshare", "--user", "--map-user=1234", "--map-group=1234"];
    const { exitCode, all } = await spotcheck(["verify", ...train(into)], { cwd: join(top, "project"), through });
    expect([exitCode, contentsOf(top)], all).toEqual([0, before]);
  },
);

test("a run cannot signal the user's own processes", async ({ spotcheck, folder, onTestFinished }) => {
  const job = execa("sleep", ["600"], { reject: false });
  onTestFinished(() => void job.kill());
  const cwd = await folder({ "train.py": `import os\nos.kill(${job.pid}, 9)` });
  const { all } = await spotcheck(["verify", "--", "python", "train.py"], { cwd });
  expect([all, job.signalCode]).toEqual([expect.stringContaining("PermissionError"), null]);
});

test("where nothing can be denied, a sweep does not start unasked", async ({ spotcheck, folder }) => {
  const top = await folder({ "project/train.py": 'open("../ran", "w")' });
  const invocation = { cwd: join(top, "project"), through: SYSTEMS["with no mounts and no tracer"] };
  for (const flags of [[], ["--preview"], ["--network=all"]]) {
    const { exitCode, all } = await spotcheck(["verify", ...flags, "--", "python", "train.py"], invocation);
    expect([exitCode, all, readdirSync(top)]).toEqual([2, expect.stringContaining("pass --unprotected"), ["project"]]);
  }
});

test.for([
  ["--nofile=64", programOf({}), /Too few files may be open.*ulimit -n/],
  ["--nofile=200", "held = [open(__file__) for _ in range(300)]", /Too few files may be open.*ulimit -n/],
  ["--fsize=100000", 'open("large", "wb", 0).truncate(10**6)', /ulimit -f/],
] as const)("the limit %s of the machine gives its remedy", async ([limit, source, remedy], { spotcheck, folder }) => {
  const cwd = await folder({ "train.py": source });
  const { exitCode, all } = await spotcheck(["verify", ...train("out")], { cwd, through: ["prlimit", limit] });
  expect([exitCode, all]).toEqual([2, expect.stringMatching(remedy)]);
});
