// Closes CI from vitest's JSON reports: names each test that did not run or failed, and then prints the counts.
// count-tests.mjs REPORT_OF_ALL_FILES [FURTHER_REPORT...]
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { relative } from "node:path";

const reports = process.argv.slice(2).map((path) => JSON.parse(readFileSync(path, "utf8")).testResults);
const files = reports.flat();
const tests = files.flatMap(({ name, assertionResults }) =>
  assertionResults.map((test) => ({ ...test, place: `${relative(".", name)} > ${test.fullName}` })),
);
const passed = tests.filter(({ status }) => status === "passed");
const failed = tests.filter(({ status }) => status === "failed");
const skipped = tests.filter(({ status }) => status !== "passed" && status !== "failed");
const unloadable = files.filter(({ status, assertionResults }) => status === "failed" && assertionResults.length === 0);

// No report shows a file that the config leaves out.
const collected = new Set(reports[0].map(({ name }) => relative(".", name)));
const tracked = execFileSync("git", ["ls-files", "*.test.ts"], { encoding: "utf8" }).trim().split("\n");
const uncollected = tracked.filter((path) => !collected.has(path));
if (uncollected.length > 0) process.exitCode = 1;

function list(heading, lines) {
  if (lines.length > 0) console.log([`${heading} (${lines.length}):`, ...lines.toSorted()].join("\n  "));
}

const placesOf = (isSoak) => skipped.filter(({ tags }) => tags.includes("soak") === isSoak).map(({ place }) => place);
list("Skipped, since they are tagged soak", placesOf(true));
list("Skipped for another reason", placesOf(false));
list("Test files that vitest never collected", uncollected);
// Failures come last, since often only the end of a long log is kept.
const withReason = (place, message = "") => [place, ...message.slice(0, 1000).split("\n").slice(0, 8)].join("\n    ");
list("Failed", [
  ...failed.map(({ place, failureMessages }) => withReason(place, failureMessages[0])),
  ...unloadable.map(({ name, message }) => withReason(relative(".", name), message)),
]);
console.log(
  `${passed.length} passed, ${failed.length + unloadable.length + uncollected.length} failed, ${skipped.length} skipped`,
);
