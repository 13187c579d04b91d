// @module-tag long

import { chmodSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { execa } from "execa";
import { expect, test } from "spotcheck/vitest";
import { twin } from "../../fixtures/resume-faults/twins.ts";
import { SIGNAL_TWINS, signalTwin } from "../../fixtures/warning-signals/twins.ts";

const signalledRunsIn = (evidence: string) =>
  readdirSync(join(evidence, "histories")).filter((name) => name.includes("signalled"));

test.for(SIGNAL_TWINS)("the sound twin of $kind passes at each moment of the signal", async ({ kind }, { verify }) => {
  const report = await verify(signalTwin(kind, "sound"));
  expect(report).toSurviveEveryCrash();
  expect(signalledRunsIn(report.evidence).length).toBeGreaterThan(3);
});

test.for(SIGNAL_TWINS)("the broken twin of $kind gets: $id", async ({ kind, id, cause }, { verify }) => {
  const { findings } = await verify(signalTwin(kind, "broken"));
  expect(findings).toMatchObject([{ id }]);
  if (cause) expect(findings[0]?.likelyCause).toContain(cause);
  const replayed = await execa(findings[0]?.replay ?? "", { shell: true, reject: false });
  expect(replayed.exitCode).toBe(1);
});

test("a program with no handler is never sent the signal", async ({ verify }) => {
  const { evidence } = await verify(twin("optimizer", "sound"));
  expect(signalledRunsIn(evidence)).toEqual([]);
});

test("a program that requeues itself on USR1 is killed inside that save too, and reaches no scheduler", async ({
  verify,
  onTestFinished,
}) => {
  const folder = mkdtempSync(join(tmpdir(), "slurm-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const scontrol = join(folder, "scontrol");
  writeFileSync(scontrol, '#!/bin/sh\n[ "$1" = show ] && echo node-7\n');
  chmodSync(scontrol, 0o755);
  const { command } = signalTwin("requeue", "sound");
  // The real one fails at anything but `show`, so only a stand-in lets the program start.
  const script = `${scontrol} requeue 2 && [ "$(scontrol show hostnames)" = node-7 ] && exec "$@"`;
  const report = await verify({
    command: ["sh", "-c", script, "sh", ...command],
    env: { PATH: `${folder}${delimiter}${process.env.PATH}` },
    signal: "B:usr1@90",
    requireLastSave: true,
  });
  expect(report).toSurviveEveryCrash();
  expect(report.points.map(({ description }) => description)).toContainEqual(
    expect.stringMatching(/tmp.*, following SIGUSR1/),
  );
  const [signalled = ""] = signalledRunsIn(report.evidence);
  expect(readFileSync(join(report.evidence, "histories", signalled), "utf8")).toMatch(
    /kept scontrol from the scheduler/,
  );
});

test("a signal that no program can handle is refused", async ({ verify }) => {
  await expect(verify({ ...twin("optimizer", "sound"), signal: "KILL" })).rejects.toThrow("such as TERM, USR1");
});
