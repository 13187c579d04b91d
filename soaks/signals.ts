import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { globSync } from "tinyglobby";
import { VITEST } from "../fixtures/checkout.ts";
import { pause } from "../harness/base/clock.ts";
import { signalIfAlive } from "../harness/hosts/process-table.ts";
import { conclude } from "./results.ts";
import { cli, drive, Workshop } from "./workshop.ts";

const SIGNALS = ["SIGINT", "SIGTERM", "SIGKILL"] as const;
const program = { habit: "daemon", pause: 0.02 };
const fixedFolder = ["python3", "train.py", "--out=out", "--habit=daemon"];

const COMMANDS = Object.entries({
  verify: cli("verify", "--checkpoint-dir=out", "--", ...fixedFolder),
  up: cli("up", "--", "env", "SPOTCHECK_TARGET=aws", process.execPath, ...drive("job", { program })),
  run: cli("run"),
  vitest: [VITEST, "run"],
});

const filesFor = (withContainers: boolean) => ({
  "out/state.json": "the user's own checkpoint",
  "out/older/weights": "and another",
  "spotcheck.yml": JSON.stringify({
    jobs: {
      plain: { command: "python3 train.py --out {checkpoint_dir} --habit daemon --pause 0.05" },
      nested: {
        command: [process.execPath, ...cli("verify", "--checkpoint-dir=out", "--", ...fixedFolder)].join(" "),
      },
      swept: { command: fixedFolder.join(" "), checkpointDir: "out", verify: true },
    },
  }),
  "vitest.config.ts": `import { spotcheck } from "spotcheck/config";
    export default { plugins: [spotcheck(${JSON.stringify(withContainers ? { images: { "*": "spotcheck-training" }, requireImage: true } : {})})] };`,
  "job.test.ts": `import { test } from "spotcheck/vitest";
    const hyperparameters = { out: "/opt/ml/checkpoints", habit: "daemon", pause: 0.1 };
    test("two hosts", ({ estimator }) => estimator({ entryPoint: "train.py", spot: true, instanceCount: 2, hyperparameters }).fit());`,
});

/** Signals each command at seeded moments of its life, now alone and now with its process group, as a terminal does. */
export default async function signals([count = "50", seed = "1", hosts]: string[]): Promise<void> {
  const withContainers = hosts === "containers";
  const workshop = await Workshop.open();
  for (const [name, content] of Object.entries(filesFor(withContainers))) workshop.write(name, content);
  const files = usersFiles(workshop);
  const containers = await engineObjects(withContainers);
  const damage = async () => {
    const left = [
      ...(await workshop.leftovers()),
      ...(await engineObjects(withContainers)).filter((id) => !containers.includes(id)),
    ];
    return [
      left.length > 0 && `Left: ${left.join(", ")}`,
      usersFiles(workshop) !== files && "The user's files changed.",
    ];
  };

  const lives: number[] = [];
  for (const [name, args] of COMMANDS) {
    const { code, output, seconds } = await workshop.run(args);
    conclude(`${name}, undisturbed: ${seconds.toFixed(1)} s`, code !== 0 && output, ...(await damage()));
    lives.push(seconds * 1000);
  }
  const shares = fc.sample(fc.noBias(fc.nat(900)), { seed: Number(seed), numRuns: Number(count) });
  for (const [index, share] of shares.entries()) {
    const [name, args] = COMMANDS[index % COMMANDS.length] as [string, string[]];
    const signal = SIGNALS[index % SIGNALS.length] as NodeJS.Signals;
    const toGroup = Math.floor(index / 12) % 2 === 1;
    const moment = Math.round(((lives[index % COMMANDS.length] as number) * share) / 1000);
    const child = workshop.start(args, { seconds: 60 });
    child.all.resume();
    const wasRunning = await Promise.race([pause(moment), child.then(() => false)]);
    if (wasRunning) signalIfAlive(Number(child.pid) * (toGroup ? -1 : 1), signal);
    const { timedOut } = await child;
    const what = `${signal} to ${name}${toGroup ? "'s group" : ""} at ${moment} ms${wasRunning ? "" : ", when it had ended"}`;
    conclude(what, timedOut && "It did not end.", ...(await damage()));
  }
}

function usersFiles({ project }: Workshop): string {
  const paths = globSync("**", { cwd: project, dot: true, onlyFiles: false, ignore: ["node_modules", ".spotcheck"] });
  return JSON.stringify(
    paths.sort().map((path) => [path, path.endsWith("/") || readFileSync(join(project, path), "utf8")]),
  );
}

async function engineObjects(withContainers: boolean): Promise<string[]> {
  if (!withContainers) return [];
  const lists = await Promise.all([execa`docker ps --all --quiet`, execa`docker network ls --quiet`]);
  return lists.flatMap(({ stdout }) => stdout.split("\n").filter(Boolean));
}
