import { expect } from "spotcheck/vitest";
import { FILE_FAULTS, programOf } from "../fixtures/causes/files.ts";
import { causesIn, linesIn, test } from "../fixtures/causes/rounds.ts";

test.for(FILE_FAULTS)("$fault gets its cause and line, and passes with its fix", async (fault, { project }) => {
  const program = await project(programOf(fault));
  const { findings } = await program.sweep({ faults: "kill-in-save" });
  expect(causesIn(findings).join(" ")).toMatch(fault.cause);
  expect(linesIn(findings)[0]).toContain(fault.line);

  const [words, ...replacements] = fault.advice ?? [];
  if (words) expect(findings.map(({ fix }) => fix).join(" ")).toMatch(words);
  else expect(program.apply(findings)).toEqual([]);
  for (const [from, to] of replacements) program.replace(from, to);
  expect(await program.sweep({ faults: "kill-in-save" })).toSurviveEveryCrash();
});

const PLAIN_LOOP = `
  import json, os, random, sys, time

  API_TOKEN = "hf_${"a1B2".repeat(9)}"
  path = os.path.join(sys.argv[1], "state.json")
  rng, weight, speed, step, began = random.Random(0), 5.0, 0.0, 0, time.time()
  if os.path.exists(path):
      saved = json.load(open(path))
      weight, step = saved["weight"], saved["step"]
  while step < 12:
      speed = 0.5 * speed + weight + NOISE
      weight, step = weight - 0.1 * speed, step + 1
      print(f"step={step} loss={weight ** 2:.6f}")
      if step % 4 == 0:
          with open(path + ".tmp", "w") as file:
              json.dump({"weight": weight, "speed": speed, "step": step}, file)
          os.replace(path + ".tmp", path)`;

test("a program with no framework has its own variables named, and no secret is shown among its lines", async ({
  project,
}) => {
  const program = await project(
    PLAIN_LOOP.replace("NOISE", "rng.random()").replace(
      "  if os.path.exists(path):\n      saved = json.load(open(path))\n",
      "  if saved := os.path.exists(path) and json.load(open(path)):\n",
    ),
  );
  const report = await program.sweep({ faults: "kill" });
  expect(causesIn(report.findings)).toEqual([
    "rng is never saved: no file of the checkpoint holds it.",
    'speed is saved but not loaded: it is in state.json, under "speed".',
  ]);
  expect(JSON.stringify(report)).toContain("API_TOKEN");
  expect(JSON.stringify(report)).not.toContain("a1B2");
  expect(program.apply(report.findings)).toEqual([]);
  expect(await program.sweep()).toSurviveEveryCrash();
});

test("a program that saves outside the checkpoint folder is told what it wrote", async ({ project }) => {
  const program = await project(PLAIN_LOOP.replace("NOISE", "0").replace("sys.argv[1]", '"."'));
  const { verdict, summary } = await program.sweep();
  expect([verdict, summary]).toEqual([
    "inconclusive",
    expect.stringMatching(/nothing into the checkpoint folder\. It wrote state\.json/),
  ]);
});
