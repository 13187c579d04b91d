import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { readBaseline } from "../model/baseline.ts";
import { scenarioSchema } from "../model/scenario.ts";
import { test as base } from "../vitest/fixtures.ts";
import { loadDataFile } from "./data-file.ts";

const test = base.extend<{ load: (content: string | Buffer) => Promise<unknown> }>({
  load: ({ scratch }, use) =>
    use(async (content) => {
      await writeFile(join(scratch, "s.yml"), content);
      return loadDataFile(join(scratch, "s.yml"), scenarioSchema);
    }),
});

const CLEAN = "quotas:\n  - &base { region: us-east-1, limit: 0 }\n  - { <<: *base, limit: 2 }\n";
const utf16 = () => Buffer.from(`\ufeff${CLEAN}`, "utf16le");

test("a file means the same however it was saved", async ({ load }) => {
  const json = '{\n\t"quotas": [{"region": "US-EAST-1", "limit": 0}, {"region": "us-east-1", "limit": 2}]\n}';
  for (const saved of [
    CLEAN,
    `\ufeff\n${CLEAN.replaceAll("\n", "\r\n")}`,
    CLEAN.replaceAll("\n", "\r"),
    utf16(),
    utf16().swap16(),
    json,
  ]) {
    expect(await load(saved)).toMatchObject({
      capacity: [],
      quotas: [
        { region: "us-east-1", limit: 0 },
        { region: "us-east-1", limit: 2 },
      ],
    });
  }
});

test.for([
  [
    "capacity:\n  - region: a\n    instance_type: b",
    's.yml:3: capacity.0.instance_type: unknown field. Did you mean "instanceType"?',
  ],
  ["capacity:\n  - outcome: pendng", 's.yml:2: capacity.0.outcome: "pendng" is not valid. Did you mean "pending"?'],
  ["\nquotas:\n  - region: a", "s.yml:3: quotas.0.limit: this field is required"],
  ["s3: []\ns3: []", 's.yml:2: "s3" is given twice'],
  ["s3:\u00a0[]", "s.yml:1: this line has a no-break space"],
  ["s3:\n\u00a0\u00a0- kind: throttle", "s.yml:2: this line has a no-break space"],
  ["// Faults\ns3: []", "s.yml:1: // and /* start no comment"],
  ['{\n  "s3": [] // none\n}', "s.yml:2: // and /* start no comment"],
  ["s3: {{ template }}", "s.yml:1: A key must be text"],
  ['version: "1"', "version: write 1 without quotes"],
  ["version: 2", "reads version 1"],
  ["[".repeat(100_000), "nests deeper than 32"],
  ["- ".repeat(100_000), "nests deeper than 32"],
  [`s3: "${"[".repeat(99)}"`, "s.yml:1: s3:"],
  [Buffer.from("s3: [{ kind: s3-cut, key: café }]", "latin1"), "neither UTF-8 nor UTF-16"],
  [" ".repeat(300_000), "larger than 256 KiB"],
  [
    Array.from({ length: 9 }, (_, n) => `k${n}: &k${n} [${Array(9).fill(n ? `*k${n - 1}` : "x")}]`).join("\n"),
    "may expand 1000 times",
  ],
] as const)("mistake %# is reported with its place", async ([content, message], { load }) => {
  await expect(load(content)).rejects.toThrow(message);
});

test("an unknown field gets its suggestion in a file that has several versions", async ({ scratch }) => {
  const path = join(scratch, "known.yml");
  await writeFile(path, "version: 3\naccepted:\n  - { id: hang after any kill, reasons: slow disk }");
  expect(() => readBaseline(path)).toThrow('accepted.0.reasons: unknown field. Did you mean "reason"?');
});
