import { truncateSync } from "node:fs";
import { join } from "node:path";
import { conclude, cost, unless } from "./results.ts";
import { cli, drive, sweep, Workshop } from "./workshop.ts";

const CAPS = { heapMegabytes: 384, seconds: 300 };
const LARGEST_FILE = 256 * 1024;
const fill = (unit: string) => unit.repeat(Math.floor((LARGEST_FILE - 100) / unit.length));
const lines = (count: number, line: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => line(index)).join("\n");
const command = (text: string) => JSON.stringify({ jobs: { one: { command: text } } });

const SPEC_FILES: [string, string, RegExp][] = [
  ["a spec file of 256 KiB and a byte", " ".repeat(LARGEST_FILE + 1), /larger than 256 KiB/],
  ["one full of brackets", fill("["), /nests deeper than 32/],
  ["one full of nested lists", fill("- "), /nests deeper than 32/],
  ["one full of keys", lines(36_000, (index) => `${index}:`), /unknown field/],
  ["one full of the same key", fill("a:\n"), /is given twice/],
  ["one full of anchors", `x-a: &a 1\nx-b: [${fill("*a,")}]`, /may expand 1000 times/],
  [
    "one whose aliases multiply",
    lines(30, (n) => `k${n}: &k${n} [${Array(9).fill(n ? `*k${n - 1}` : "x")}]`),
    /may expand 1000 times/,
  ],
  ["one full of jobs", `jobs:\n${lines(11_000, (index) => ` j${index}: {command: sh}`)}`, /j10999: sh/],
  ["one command full of words", command(`sh ${fill("a ")}`), /in \//],
  ["one command full of open braces", command(`sh ${fill("${")}`), /in \//],
  [
    "one command full of variables",
    command(`sh; ${lines(30_000, (index) => `$V${index}`).replaceAll("\n", " ")}`),
    /V29999 is not set/,
  ],
  ["one command full of blanks", command(`sh ${fill(" ")}x`), /in \//],
];

const printing = (expression: string) =>
  cli("verify", "--", "python3", "-c", `print(${expression})`, "{checkpoint_dir}");
const BIG_REQUEST = `fetch(process.env.AWS_ENDPOINT_URL, { method: "POST", body: Buffer.alloc(2 ** 25 + 1) }).then((answer) => answer.text()).then(console.log)`;

const COMMANDS: [string, string[], RegExp][] = [
  ["a history of 128 MiB and a byte", cli("timeline", "huge.jsonl"), /larger than 128 MiB/],
  ["a history that is one line of 128 MiB", cli("timeline", "line.jsonl"), /not a spotcheck history/],
  ["a job of 65 hosts", drive("job", { instanceCount: 65 }), /at most 64 hosts/],
  ["a trainer of 65 workers", drive("trainer", { storagePath: "runs", numWorkers: 65 }), /numWorkers/],
  ["a job of 500,000 steps", drive("job", { program: { steps: 500_000, every: 250_000 } }), /steps 1 to 500000/],
  [
    "a job that prints steps without end",
    drive("job", { program: { steps: 1e9, every: 1e9 } }),
    /more than 64 MiB of its history/,
  ],
  [
    "a job that floods without end",
    drive("job", { program: { habit: "flood", megabytes: 1e9 } }),
    /printed more than 2 GiB/,
  ],
  ["a sweep of 100,000 values", sweep({ steps: 100_000, every: 50_000 }, "--max-points=4"), /PASS|The budget left/],
  [
    "a sweep of a metric file of 900,000 rows",
    cli(
      "verify",
      "--",
      "python3",
      join(import.meta.dirname, "../benchmarks/programs/long_log.py"),
      "{checkpoint_dir}",
      "900000",
    ),
    /metrics.csv is past the limit/,
  ],
  ["a sweep of 64 MiB of values", printing("'step=1 loss=1\\n' * 4_700_000"), /more than 100,000 metric values/],
  ["a sweep of 400,000 steps with no value", printing("'step=1\\n' * 400_000"), /100,000 metric values or steps/],
  ["a sweep of 30 million short lines", printing("'x\\n' * 30_000_000"), /more than 1,000,000 lines/],
  ["a sweep that floods without end", sweep({ habit: "flood", megabytes: 1e9 }), /more than 64 MiB/],
  [
    "a sweep of the slowest lines to read",
    printing("''.join((unit * 8192)[:8192] + '\\n' for unit in ['1', 'a', 'a=1', '1/1 [0<', 'step 1 a '] * 50)"),
    /INCONCLUSIVE/,
  ],
  ["a request of 32 MiB and a byte", cli("up", "--", process.execPath, "-e", BIG_REQUEST), /RequestEntityTooLarge/],
  ["a fallback command that hangs", cli("run", "hangs.yml"), /`sleep 600` gave no value/],
];

/** Tries each stated limit, at it or past it, with a cap on spotcheck's heap and on its time. */
export default async function limits([only = ""]: string[]): Promise<void> {
  const workshop = await Workshop.open();
  const attempt = async (what: string, args: string[], expected: RegExp) => {
    if (!what.includes(only)) return;
    const ran = await workshop.run(args, { ...CAPS, env: { SPOTCHECK_STOP_GRACE_SECONDS: "0" } });
    conclude(`${what}: ${cost(ran)}`, unless(ran, expected), (await workshop.leftovers()).join(", "));
  };
  for (const [what, content, expected] of SPEC_FILES) {
    workshop.write("spotcheck.yml", content);
    await attempt(what, cli("run", "--dry-run"), expected);
  }
  for (const [name, size] of Object.entries({ "huge.jsonl": 2 ** 27 + 1, "line.jsonl": 2 ** 27 })) {
    workshop.write(name, "");
    truncateSync(join(workshop.project, name), size);
  }
  workshop.write(
    "hangs.yml",
    "jobs: { one: { command: sh, requires: { SLOW: { fallback: [{ command: sleep 600 }] } } } }",
  );
  for (const [what, args, expected] of COMMANDS) await attempt(what, args, expected);
}
