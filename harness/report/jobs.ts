import { formatSeconds } from "../base/wording.ts";
import type { JobResult } from "../spec/run-job.ts";
import { type JunitCase, junitReport } from "./junit.ts";
import { type Entry, type Overview, tally } from "./overview.ts";
import { fromHere } from "./paths.ts";

export function describeJob(
  name: string,
  { command, folder, variables }: Pick<JobResult, "command" | "folder" | "variables">,
): string {
  const added = Object.entries(variables).map(([variable, value]) => `  with ${variable}=${value}`);
  return [`${name}: ${command}`, `  in ${folder}`, ...added].join("\n");
}

export function jobsSummary(results: JobResult[], index: string): string {
  const rows = results.map(({ name, verdict, seconds, processes, gitCommit, uploaded, message, isError }) => {
    const facts = [
      formatSeconds(seconds),
      `${processes} process${processes === 1 ? "" : "es"}`,
      gitCommit ? `commit ${gitCommit.slice(0, 8)}` : "no git commit",
      ...uploaded.map((target) => `uploaded to ${target}`),
    ];
    return `${isError ? "ERROR" : verdict.toUpperCase()} ${name} (${facts.join(", ")})${message ? `\n${message.trimEnd().replace(/^/gm, "  ")}` : ""}`;
  });
  return [
    ...rows,
    `Index: ${fromHere(index)}`,
    `${results.filter(({ verdict }) => verdict === "pass").length} of ${results.length} jobs passed`,
  ].join("\n");
}

export function jobsJunit(results: JobResult[]): string {
  const cases = results.map(({ name, verdict, seconds, message = "", command, page }): JunitCase => {
    const problem = { message: message.split("\n")[0] ?? "", details: message };
    const result =
      verdict === "pass" ? undefined : ({ is: verdict === "fail" ? "failure" : "error", ...problem } as const);
    return { group: "spotcheck run", name, seconds, result, output: command, page };
  });
  return junitReport("run", cases);
}

export function jobsOverview(results: JobResult[], page: string, shard?: string): Overview {
  const entries = results.map(
    ({ name, verdict, isError, summary, message, uploaded, seconds, page }): Entry => ({
      name,
      outcome: isError ? "error" : verdict,
      remark: [
        summary ?? message?.split("\n")[0] ?? `It ran for ${formatSeconds(seconds)}, and was not swept.`,
        ...uploaded.map((target) => `Uploaded to ${target}`),
      ].join(" "),
      details: message,
      pages: page ? [page] : [],
    }),
  );
  return { command: "run", ...tally(entries, "job"), entries, notes: shard ? [`This is shard ${shard}.`] : [], page };
}
