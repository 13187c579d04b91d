// What the manual's prose and the exports' hover text show must be there. `suites/manual` runs the manual's code blocks.
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { InputError, ProgramFailedError } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { glob } from "tinyglobby";
import { CHECKOUT, SPOTCHECK } from "../fixtures/checkout.ts";
import { manualText } from "../fixtures/manual/examples.ts";
import { test } from "../fixtures/user-project.ts";

const ENTRIES = ["spotcheck", "spotcheck/config", "spotcheck/trainer", "spotcheck/vitest", "spotcheck/worker"];

/** What the examples take as given. */
const GIVEN = `
import type { Estimator, Inputs, Run, Session } from "spotcheck";
import type { Result } from "spotcheck/trainer";
import { defineConfig } from "vitest/config";
declare const job: Estimator, inputs: Inputs, steady: Run, shaken: Run, session: Session, result: Result;
declare const error: JobFailedError;
declare function runEvaluation(): Record<string, number>;`;

/** The types as an editor reads them, with their comments. */
async function shippedTypes(): Promise<string> {
  const files = await glob("dist/**/*.d.ts", { cwd: CHECKOUT, absolute: true });
  return (await Promise.all(files.map((file) => readFile(file, "utf8")))).join("\n");
}

async function entryOfEachExport(): Promise<Map<string, string>> {
  const pairs = ENTRIES.map(async (entry) => Object.keys(await import(entry)).map((name) => [name, entry] as const));
  return new Map((await Promise.all(pairs)).flat());
}

const found = (text: string, pattern: RegExp): string[] => Array.from(text.matchAll(pattern), ([, part = ""]) => part);

test("each example of the hover text compiles against the package", async ({ project }) => {
  const examples = found(await shippedTypes(), /@example(.*?)\*\//gs).map((code) => code.replace(/^ *\*/gm, ""));
  expect(examples).not.toEqual([]);
  const imports = [...(await entryOfEachExport())].map(([name, entry]) => `import { ${name} } from "${entry}";`);
  const files = examples.map((code, index) => {
    // A block lets an example declare a name that others are given.
    const body = code.includes("export default") ? code : `{${code}}`;
    return [`example-${index}.ts`, [...imports, GIVEN, body].join("\n")] as const;
  });
  const cwd = await project(Object.fromEntries(files));

  const flags = "--ignoreConfig --noEmit --strict --skipLibCheck --module preserve --types node --pretty".split(" ");
  const words = [...flags, "--typeRoots", join(CHECKOUT, "node_modules/@types"), ...files.map(([name]) => name)];
  const { exitCode, all } = await execa(join(CHECKOUT, "node_modules/.bin/tsc"), words, {
    cwd,
    reject: false,
    all: true,
  });
  expect(exitCode, all).toBe(0);
});

test("each of our errors that the manual names is exported", async () => {
  const ours = found(await shippedTypes(), /\bclass (\w+Error) extends \w+Error\b/g);
  const named = ours.filter((name) => manualText().includes(`\`${name}\``));
  expect(named).toContain("JobFailedError");
  expect([...(await entryOfEachExport()).keys()]).toEqual(expect.arrayContaining(named));
});

test.for(["verify", "run", "up", "clean"])("%s takes each flag that the manual gives it", async (command) => {
  const afterCommand = new RegExp(`(?:\`|spotcheck )${command}((?: --[\\w-]+(?:[ =][^\\s\`-][^\\s\`]*)?)+)`, "g");
  const shown = found(manualText(), afterCommand).flatMap((words) => found(words, / (--[\w-]+)/g));
  expect(shown).not.toEqual([]);
  const { stdout } = await execa(process.execPath, [SPOTCHECK, command, "--help"]);
  expect(found(stdout, /^ {2}(?:-\w, )?(--[\w-]+)/gm)).toEqual(expect.arrayContaining(shown));
});

test("a program that fails by itself is a ProgramFailedError, which is bad input", async ({ verify, folder }) => {
  const error = await verify({ cwd: await folder({}), command: ["false", "{checkpoint_dir}"] }).catch((each) => each);
  expect(error).toBeInstanceOf(ProgramFailedError);
  expect(error).toBeInstanceOf(InputError);
  expect(error.name).toBe("ProgramFailedError");
});
