import { readdirSync } from "node:fs";
import { chmod, readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect, preflight } from "spotcheck/vitest";
import { SPOTCHECK } from "../fixtures/checkout.ts";
import { twin } from "../fixtures/resume-faults/twins.ts";
import { test as base, runVitest } from "../fixtures/user-project.ts";
import { toolPython } from "../scripts/tools.ts";

type Run = (
  files: Record<string, string>,
  args?: string[],
  env?: Record<string, string>,
) => Promise<{ all: string; exitCode?: number; cwd: string }>;

/** Files under `bin/` become programs. Nothing of the caller's environment gets in but `PATH`. */
const test = base.extend<{ run: Run }>({
  run: ({ folder }, use) =>
    use(async (files, args = [], env = {}) => {
      const cwd = await folder(files);
      for (const name of Object.keys(files)) await chmod(join(cwd, name), 0o755);
      const variables = {
        HOME: cwd,
        AWS_EC2_METADATA_DISABLED: "true",
        ...env,
        PATH: [join(cwd, "bin"), env.PATH ?? process.env.PATH].filter(Boolean).join(":"),
      };
      const { all, exitCode } = await execa(process.execPath, [SPOTCHECK, "run", ...args], {
        cwd,
        env: variables,
        extendEnv: false,
        all: true,
        reject: false,
      });
      return { all, exitCode, cwd };
    }),
});
const jsonIn = async (cwd: string) => JSON.parse(await readFile(join(cwd, "out.json"), "utf8"));

test("a job runs in its folder, with layered variables that arrive as typed and are never shell syntax", async ({
  run,
}) => {
  const spec = `
    x-common: &common { VERSION: 1.10, AGENT: 007, FLAG: True, WINNER: job }
    referenceDirectory: ../src
    jobs:
      show:
        location: deep
        env: { <<: *common, HF_TOKEN: hf-secret-1 }
        command: |
          printf '[%s]' $VERSION $AGENT $FLAG
            $WINNER $SECOND \${NASTY} $HF_TOKEN "$(basename "$PWD")"
      other: { command: "false" }`;
  const env = { WINNER: "caller", SECOND: "caller", NASTY: "a b; touch hacked" };
  const { all, exitCode } = await run(
    { "specs/a.yml": spec, "src/deep/.keep": "" },
    ["specs/a.yml", "show", "--env", "WINNER=flag", "--env", "SECOND=flag"],
    env,
  );

  expect(all).toContain("[1.10][007][True][job][flag][a b; touch hacked][***][deep]");
  expect(all).toContain("with HF_TOKEN=***");
  expect(all).not.toContain("hf-secret-1");
  expect(exitCode).toBe(0);
});

test("jobs of several files all run, with a summary, JSON and JUnit", async ({ run }) => {
  const files = {
    "a.yml": "jobs: { good: { command: mpirun --np 2 x } }",
    "b.json": `{"jobs": {"bad": {"command": "sh -c 'echo \\"<oops>\\"; exit 4'"}}}`,
    "bin/mpirun": "#!/bin/sh",
  };
  const env = { VIRTUAL_ENV: "/venv", POPLAR_SDK_ENABLED: "/opt/poplar_sdk-ubuntu_20_04-3.3.0+1403/poplar" };
  const { all, exitCode, cwd } = await run(files, ["a.yml", "b.json", "--json", "out.json", "--junit", "out.xml"], env);

  expect([exitCode, all.split("\n").at(-1)]).toEqual([1, "1 of 2 jobs passed"]);
  expect((await jsonIn(cwd)).jobs).toMatchObject([
    {
      verdict: "pass",
      processes: 2,
      gitCommit: null,
      virtualEnv: "/venv",
      sdk: { path: "/opt/poplar_sdk-ubuntu_20_04-3.3.0+1403", version: "3.3.0+1403" },
    },
    { verdict: "fail", exitCode: 4, processes: 1 },
  ]);
  expect(await readFile(join(cwd, "out.xml"), "utf8")).toContain("<oops>]]></failure>");
});

test("a run in a repository records its commit and root", async ({ run, folder }) => {
  const root = await folder({ "deep/.keep": "" });
  await execa(
    "sh",
    ["-c", "git init -q && git -c user.name=t -c user.email=t@example.com commit -q --allow-empty -m first"],
    { cwd: root },
  );
  const { cwd } = await run({ "spotcheck.yml": `jobs: { a: { command: "true", location: ${root}/deep } }` }, [
    "--json",
    "out.json",
  ]);
  expect((await jsonIn(cwd)).jobs).toMatchObject([
    { repositoryRoot: root, gitCommit: expect.stringMatching(/^[0-9a-f]{40}$/) },
  ]);
});

test("the preflight lists everything missing for every job, and runs nothing", async ({ run }) => {
  const spec = `
    presets: { team: { programs: no-such-tool, virtualEnv: true } }
    jobs:
      fine: { command: touch ran }
      one: { command: echo $HOSTS, location: nowhere, presets: [team], requires: { DATA: { hint: Ask for the mount } } }
      two: { command: "echo {checkpoint_dir}", wandb: { private: true }, uploadCheckpoints: [s3://bucket/x], sagemaker: { regions: [uswest], data: gone } }`;
  const { all, exitCode, cwd } = await run({ "spotcheck.yml": spec, ".netrc": "" }, [], { HOSTS_FILE: "set" });

  const problems = [
    "HOSTS is not set",
    "DATA is not set. Ask for the mount",
    "nowhere does not exist",
    "no-such-tool is not on PATH",
    "No virtual environment",
  ];
  problems.push(
    "WANDB_BASE_URL is not set",
    "no Weights & Biases login",
    "no AWS credentials",
    "needs a role",
    "needs an image",
    "uswest is not a region",
    "no data at",
  );
  expect(problems.filter((problem) => !all.includes(problem))).toEqual([]);
  expect([exitCode, readdirSync(cwd).includes("ran")]).toEqual([2, false]);
});

test("a netrc login counts only for its own host", async ({ run }) => {
  const files = {
    "spotcheck.yml": "jobs: { a: { command: 'true', presets: wandb } }",
    ".netrc": "machine api.wandb.ai\r\n  login user\r\n  password key\r\nmachine own.example login user",
  };
  expect((await run(files, ["--dry-run"])).exitCode).toBe(0);
  expect((await run(files, ["--dry-run"], { WANDB_BASE_URL: "https://own.example" })).all).toContain(
    "login for own.example",
  );
});

const POPRUN = {
  "spotcheck.yml":
    "jobs: { a: { presets: [poprun], command: echo $HOSTS $IPUOF_VIPU_API_PARTITION_ID $VIPU_CLI_API_HOST } }",
  "bin/vipu": "#!/bin/sh\ntouch asked; echo 'version: 1.18'; echo 'host: ctrl.local:8090'",
};
const SDK = { POPLAR_SDK_ENABLED: "/sdk/poplar", VIRTUAL_ENV: "/venv" };

test("poprun's fallbacks are tried in order and only when needed, and --dry-run shows the result", async ({ run }) => {
  const env = { ...SDK, HOSTS: "a,b", TCP_IF_INCLUDE: "eth0", VIPU_ALLOCATION_ID: "1", PARTITION: "p64" };
  const asked = await run(POPRUN, ["--dry-run"], env);
  expect(asked.all).toContain(`a: echo a,b p64 ctrl.local\n  in ${asked.cwd}`);
  const known = await run(POPRUN, ["--dry-run"], { ...env, IPUOF_VIPU_API_HOST: "named" });
  expect([known.all.split("\n")[0], readdirSync(known.cwd).includes("asked")]).toEqual([
    "a: echo a,b p64 named",
    false,
  ]);
});

test("under --slurm the cluster's variables are left for the node", async ({ run }) => {
  const sbatch = `#!/bin/sh\nfor word; do case $word in --output=*) log=\${word#*=};; esac; done\n[ "$1" = --wait ] && HOSTS=node7 sh "$word" > "$log"`;
  expect(await run({ ...POPRUN, "bin/sbatch": sbatch }, ["--slurm"], SDK)).toMatchObject({
    exitCode: 0,
    all: expect.stringMatching(/^node7 *$/m),
  });
  // The machine may have SLURM's commands installed.
  const unprepared = await run(POPRUN, ["--slurm"], { PATH: "" });
  expect(unprepared.all).toMatch(/POPLAR_SDK_ENABLED is not set.*sbatch is not on PATH/s);
});

test("checkpoints go to a bucket that was checked first, and to Weights & Biases", async ({ run, session, stored }) => {
  const bucket = `s3://${await session.defaultBucket()}/job`;
  const spec = (targets: string) => ({
    "spotcheck.yml": `jobs: { a: { command: "cp weights {checkpoint_dir}", uploadCheckpoints: [${targets}] } }`,
    weights: "w",
  });
  expect((await run(spec("s3://no-such-bucket"), [], session.environment)).all).toContain(
    "s3://no-such-bucket cannot be written",
  );

  const wandb = {
    PATH: `${join(await toolPython("wandb"), "..")}:${process.env.PATH}`,
    WANDB_MODE: "offline",
    WANDB_API_KEY: "0".repeat(40),
    WANDB_ERROR_REPORTING: "false",
  };
  const { cwd, all, exitCode } = await run(spec(`${bucket}, wandb://project`), [], {
    ...session.environment,
    ...wandb,
  });
  expect({ all, exitCode }).toMatchObject({ exitCode: 0 });
  expect(await stored(bucket)).toEqual({ weights: "w" });
  expect(await readdirSync(join(cwd, ".local/share/wandb/artifacts/staging"))).toHaveLength(1);
});

test("a mistake gets its file, line, field and the nearest name", async ({ run }) => {
  const mistakes = async (spec: string) => (await run({ "spotcheck.yml": spec })).all;
  expect(await mistakes("jobs:\n  a:\n    command: x\n    verify: { maxPoint: 1 }")).toContain(
    'spotcheck.yml:4: jobs.a.verify.maxPoint: unknown field. Did you mean "maxPoints"?',
  );
  expect(await mistakes("jobs:\n  a:\n    command: echo 'x\n    presets: [popru]")).toMatch(
    /:4: jobs.a.presets.0: unknown preset. Did you mean "poprun"\?\n.*:3: jobs.a.command: a ' is never closed/,
  );
  expect(await mistakes("jobs: { a: { command: echo\u00a0x } }")).toContain("no-break space");
  expect((await run({ "spotcheck.yml": "jobs: { resnet: { command: x } }" }, ["resnt"])).all).toContain(
    'Did you mean "resnet"?',
  );
});

test("a shell block runs as a shell would run it", async ({ run }) => {
  const spec = `
    jobs:
      train:
        command: |
          if true; then
            echo first
            sh -c "exit 7"
          fi`;
  expect(await run({ "spotcheck.yml": spec })).toMatchObject({ exitCode: 1, all: expect.stringContaining("code 7") });
});

test.for([
  { why: "its command fails", job: "{ command: 'false', verify: true }", exitCode: 1, says: "FAIL a" },
  { why: "it cannot be judged", job: "{ command: 'true', verify: true }", exitCode: 3, says: "INCONCLUSIVE a" },
  {
    why: "its baseline is missing",
    job: "{ command: 'true', verify: { baseline: none } }",
    exitCode: 2,
    says: "ERROR a",
  },
  {
    why: "its folder cannot be made",
    job: "{ command: 'true', checkpointDir: bin/sbatch/a }",
    exitCode: 2,
    says: "ERROR a",
  },
  {
    why: "SLURM refuses it",
    job: "{ command: 'true' }",
    flags: ["--slurm"],
    exitCode: 2,
    says: "did not take the job",
  },
])("run exits with $exitCode if $why", async ({ job, flags, exitCode, says }, { run }) => {
  const files = {
    "spotcheck.yml": `jobs: { a: ${job} }`,
    "bin/sbatch": "#!/bin/sh\necho 'sbatch: error: invalid partition specified' >&2; exit 1",
  };
  expect(await run(files, flags)).toMatchObject({ exitCode, all: expect.stringContaining(says) });
});

test("a spec's jobs become vitest tests, and verify sweeps one", async ({ project, machine }) => {
  const job = (which: "sound" | "broken") => ({
    command: [machine.python, ...twin("torn-file", which).command.slice(1)].join(" "),
    verify: true,
  });
  const root = await project({
    "jobs.json": JSON.stringify({ jobs: { sound: job("sound"), torn: job("broken") } }),
    "jobs.test.ts": 'import { specTests } from "spotcheck/vitest"; await specTests("jobs.json");',
  });
  const { all } = await runVitest(root, { SPOTCHECK_PYTHON: machine.python });
  expect(all).toMatch(/jobs.test.ts > torn\nError: restart-failed after a kill during a save.*1 failed \| 1 passed/s);
});

test("a suite can use the preflight", async () => {
  await expect(preflight({ programs: ["no-such-tool"], requires: { NOT_SET: {} } })).rejects.toThrow(
    /NOT_SET.*no-such-tool/s,
  );
  expect(await preflight({ requires: { NOT_SET: { fallback: [{ command: "echo found" }] } } })).toMatchObject({
    NOT_SET: "found",
  });
  expect(process.env.NOT_SET).toBeUndefined();
});

test("doctor says what is there, and how to add what is not", async () => {
  const { stdout } = await execa(process.execPath, [SPOTCHECK, "doctor"], { env: { SPOTCHECK_PYTHON: "no-python" } });
  expect(stdout).toMatch(/^no +Python .*\n +To add it: .*SPOTCHECK_PYTHON/);
  expect(stdout).toMatch(/^yes +Process hosts/m);
});

test.for([[], ["--dry-run"], ["--slurm"]])("run shows and keeps no secret (%#)", async (flags, { run }) => {
  const database = (password: string) => `postgres://me:${password}@db/runs`;
  const files = {
    "spotcheck.yml": `
      jobs:
        leak:
          env: { DATABASE_URL: "${database("hidden-url")}", PLAIN: hidden-plain }
          command: sh show.sh --wandb_key hidden-flag +auth.token=hidden-hydra --token $PLAIN && true`,
    "show.sh": '. ./.env; echo "saw $2 $5 $DB_PASS $DATABASE_URL loss=0.25"; test "$2" = hidden-flag && exit 4',
    ".env": "DB_PASS=hidden-dotenv",
    "bin/sbatch": `#!/bin/sh\nfor word; do case $word in --output=*) log=\${word#*=};; esac; done; sh "$word" >"$log"`,
  };
  const { all, cwd } = await run(files, [...flags, "--junit", ".spotcheck/out.xml"]);
  expect(all).toContain(`with DATABASE_URL=${database("***")}`);
  expect(all).not.toContain("hidden-");
  if (flags.includes("--dry-run")) return;
  expect(all).toContain(`saw *** *** *** ${database("***")} loss=0.25`);
  expect(all).toContain("exited with code 4");
  const kept = readdirSync(join(cwd, ".spotcheck"), { recursive: true, withFileTypes: true });
  for (const file of kept.filter((entry) => entry.isFile()))
    expect(await readFile(join(file.parentPath, file.name), "utf8")).not.toContain("hidden-");
});
