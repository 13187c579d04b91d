import { markup } from "../base/markup.ts";
import { formatSeconds } from "../base/wording.ts";
import type { JobResult } from "../spec/run-job.ts";

export function describeJob(
  name: string,
  { command, folder, variables }: Pick<JobResult, "command" | "folder" | "variables">,
): string {
  const added = Object.entries(variables).map(([variable, value]) => `  with ${variable}=${value}`);
  return [`${name}: ${command}`, `  in ${folder}`, ...added].join("\n");
}

export function jobsSummary(results: JobResult[]): string {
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
    `${results.filter(({ verdict }) => verdict === "pass").length} of ${results.length} jobs passed`,
  ].join("\n");
}

export function jobsJunit(results: JobResult[]): string {
  const count = (wanted: string) => results.filter(({ verdict }) => verdict === wanted).length;
  const cases = results.map(({ name, verdict, seconds, message = "", command }) => {
    const tag = verdict === "fail" ? markup`failure` : markup`error`;
    const problem = verdict !== "pass" && markup`<${tag} message="${message.split("\n")[0]}">${message}</${tag}>`;
    return markup`<testcase classname="spotcheck run" name="${name}" time="${seconds}">${problem}<system-out>${command}</system-out></testcase>\n`;
  });
  return markup`<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite name="spotcheck run" tests="${results.length}" failures="${count("fail")}" errors="${count("inconclusive")}">
${cases}</testsuite></testsuites>
`.text;
}
