import { createRequire } from "node:module";
import type { Builder } from "junit-report-builder";
import { fromHere } from "./paths.ts";

export interface JunitCase {
  group: string;
  name: string;
  seconds?: number;
  /** Absent for a pass. */
  result?: { is: "failure" | "error" | "skipped"; message: string; type?: string; details?: string };
  output?: string;
  /** The page that tells more. */
  page?: string;
}

/** The library guards only the first `]]>` of a text, and a second would end its CDATA section. */
const asCdata = (text: string) => text.replace(/\](?=\p{C}*\]\p{C}*>)/gu, "] ");

export function junitReport(command: string, cases: JunitCase[], seconds?: number): string {
  // Its types describe a default export, which its CommonJS build lacks.
  const builder = (createRequire(import.meta.url)("junit-report-builder") as Builder).newBuilder();
  const suite = builder.testSuite().name(`spotcheck ${command}`);
  if (seconds !== undefined) suite.time(seconds);
  for (const { group, name, seconds, result, output, page } of cases) {
    const testCase = suite.testCase().className(group).name(name);
    if (seconds !== undefined) testCase.time(seconds);
    const details = asCdata(result?.details ?? "");
    if (result?.is === "failure") testCase.failure(result.message, result.type).stacktrace(details);
    if (result?.is === "error") testCase.error(result.message, result.type, details);
    // The library's `skipped` takes no reason. A skipped vitest test has it in the same property.
    if (result?.is === "skipped") testCase.skipped().property("skipped", result.message);
    const lines = [
      result?.is === "skipped" && result.message,
      output,
      // GitLab and Jenkins make a link of the second line.
      page && `Report: ${fromHere(page)}\n[[ATTACHMENT|${fromHere(page)}]]`,
    ];
    testCase.standardOutput(asCdata(lines.filter(Boolean).join("\n")));
  }
  return `${builder.build()}\n`;
}
