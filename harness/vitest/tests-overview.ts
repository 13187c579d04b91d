import { statSync } from "node:fs";
import { resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import { glob } from "tinyglobby";
import type { TestCase, TestModule, TestRunEndReason } from "vitest/node";
import { mask } from "../base/secrets.ts";
import { type Entry, type Overview, tally } from "../report/overview.ts";
import { fromHere } from "../report/paths.ts";
import { notesIn } from "./test-notes.ts";

type Errors = readonly { message?: string }[];

export interface TestRun {
  modules: readonly TestModule[];
  unhandledErrors: Errors;
  reason: TestRunEndReason;
  startedAt: number;
  plannedFiles: number;
}

/** The outcome of each test of a run, with the pages that it left. */
export async function testsOverview(run: TestRun, evidenceDir: string, secrets: string[]): Promise<Overview> {
  const { modules, unhandledErrors, reason, startedAt, plannedFiles } = run;
  const pages = await pagesIn(evidenceDir);
  const entries: Entry[] = [];
  for (const module of modules) {
    const prefix = `${module.project.name ? `[${module.project.name}] ` : ""}${module.relativeModuleId}`;
    entries.push(...failure(prefix, module.errors(), pages));
    for (const suite of module.children.allSuites())
      entries.push(...failure(`${prefix} > ${suite.fullName}`, suite.errors(), pages));
    for (const test of module.children.allTests())
      entries.push(await entryOf(test, `${prefix} > ${test.fullName}`, pages));
    if (module.children.size === 0 && ["queued", "pending"].includes(module.state())) entries.push(unfinished(prefix));
  }
  entries.push(...failure("Outside any test", unhandledErrors, pages));
  // vitest 4 does not hand the error of a global set-up to reporters.
  if (entries.length === 0 && plannedFiles > 0 && reason !== "interrupted")
    entries.push({
      name: "The set-up",
      outcome: "error",
      remark: "It failed before any test began. The log says why.",
    });

  const { outcome, headline } = tally(entries, "test");
  const linked = new Set(entries.flatMap((entry) => entry.pages ?? []));
  const others = pages.filter(
    (page) => !linked.has(page) && (statSync(page, { throwIfNoEntry: false })?.mtimeMs ?? 0) >= startedAt,
  );
  return {
    command: "tests",
    outcome: reason === "interrupted" && outcome !== "fail" ? "inconclusive" : outcome,
    headline: reason === "interrupted" ? `${headline} The run was interrupted.` : headline,
    entries: entries.map((entry) => fitToShow(entry, secrets)),
    otherPages: others,
  };
}

/** A text is masked before its first line is taken, since a secret may have several. */
function fitToShow({ name, remark, details = "", ...rest }: Entry, secrets: string[]): Entry {
  const shown = (text: string) => mask(stripVTControlCharacters(text), secrets).trim();
  const [headline, ...more] = shown(details).split("\n");
  return {
    ...rest,
    name: shown(name),
    remark: remark ? shown(remark) : headline,
    details: more.length > 0 ? shown(details) : "",
  };
}

const pagesIn = async (cwd: string) => (await glob("*/report*.html", { cwd, absolute: true })).sort();

const unfinished = (name: string): Entry => ({ name, outcome: "inconclusive", remark: "The run ended before it did." });

function failure(name: string, errors: Errors, pages: string[]): Entry[] {
  if (errors.length === 0) return [];
  const details = errors.map(({ message }) => message).join("\n\n");
  // A session that a test opened by itself keeps its evidence outside the test's folder.
  const named = pages.filter((page) => details.includes(fromHere(page)));
  return [{ name, outcome: "fail", details, pages: named }];
}

async function entryOf(test: TestCase, name: string, pages: string[]): Promise<Entry> {
  const result = test.result();
  const { evidence, verdicts = [] } = notesIn(test.meta());
  const annotated = (wanted: string) =>
    test.annotations().flatMap(({ type, message }) => (type === wanted ? message : []));
  switch (result.state) {
    case "pending":
      return unfinished(name);
    case "skipped": {
      const unexplained =
        test.options.mode === "todo"
          ? "It is still to be written."
          : "It was skipped or filtered out, with no reason given.";
      return { name, outcome: "skipped", remark: annotated("skipped")[0] ?? result.note ?? unexplained };
    }
    case "passed":
      return { name, outcome: "pass", remark: [...verdicts, ...annotated("warning")].join(" ") };
    case "failed": {
      const [entry] = failure(name, result.errors, pages);
      const own = evidence ? await pagesIn(resolve(evidence)) : [];
      // The text of a sweep ends with its verdict, which says more than its first line.
      const remark = verdicts.find((verdict) => entry?.details?.includes(verdict));
      return { ...entry, name, outcome: "fail", remark, pages: [...new Set([...own, ...(entry?.pages ?? [])])] };
    }
  }
}
