import { readFile } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { compiledScript } from "../harness/base/package-files.ts";
import { toolPython } from "../scripts/tools.ts";
import { type Bench, OFFLINE, secondsOf } from "./measure.ts";

/** Sweeps one script with spotcheck and with ckpt-chaos, at equal parallelism and with no cap on either's points. */
export function sweepOf(script: string, target: number) {
  return async ({ python, scratch }: Bench): Promise<void> => {
    const peer = join(dirname(await toolPython("ckpt-chaos")), "ckpt-chaos");
    const program = [python, join(import.meta.dirname, "../fixtures/frameworks", script)];
    const jobs = ["--jobs", String(availableParallelism())];
    const [unshare = "", ...offline] = OFFLINE;
    const time = (command: string[]) =>
      secondsOf(() =>
        execa(unshare, [...offline, ...command], { cwd: scratch, reject: false, env: { HF_HUB_OFFLINE: "1" } }),
      );

    const ours = await time([
      process.execPath,
      compiledScript("cli/main.js"),
      "verify",
      ...jobs,
      "--json",
      "own.json",
      "--artifact",
      "final.txt",
      "--",
      ...program,
      "{checkpoint_dir}",
    ]);
    const { crashPoints, findings } = JSON.parse(await readFile(join(scratch, "own.json"), "utf8"));
    console.log(
      `spotcheck: ${crashPoints} points in ${ours.toFixed(1)} s; found ${findings.map(({ id, crashPoints }: never) => `${id} (${crashPoints})`).join(", ")}`,
    );

    const theirs = await time([
      peer,
      "run",
      ...jobs,
      "--max-points",
      "100000",
      "--junit",
      "peer.xml",
      "--result-file",
      "{out}/final.txt",
      "--",
      ...program,
      "{out}",
    ]);
    const junit = await readFile(join(scratch, "peer.xml"), "utf8");
    const points = junit.match(/<testcase/g)?.length ?? 0;
    const failures = [...junit.matchAll(/<failure[^>]*?(HARD_FAIL|SILENT_DIVERGENCE|CONTROL_FAIL|LOST_WORK)/g)].map(
      ([, verdict]) => verdict,
    );
    console.log(
      `ckpt-chaos: ${points} points in ${theirs.toFixed(1)} s; found ${[...new Set(failures)].join(", ")} (${failures.length})`,
    );
    console.log(`${(theirs / ours).toFixed(1)} times as fast for the whole run (target: ${target})`);
  };
}
