import { expect, test } from "vitest";
import { annotationsOf } from "./annotations.ts";
import type { Finding, SweepReport } from "./sweep-report.ts";

const finding = {
  id: "diverged after any kill",
  evidence: "loss differs by 5%",
  fix: "after line 3, add:\n::stop-commands::x",
  source: [
    { file: "../../elsewhere.py", line: 1, role: "load" },
    { file: "a,b.py", line: 41, role: "load" },
  ],
} as Finding;
const report = { findings: [finding, { ...finding, accepted: true }] } as SweepReport;

test("a finding that is not accepted is annotated at its first line in the repository, and its text stays text", () => {
  expect(annotationsOf(report, "/repo/jobs", { GITHUB_ACTIONS: "true", GITHUB_WORKSPACE: "/repo" })).toEqual([
    "::error file=jobs/a%2Cb.py,line=41,title=diverged after any kill::loss differs by 5%25%0AFix: after line 3, add:%0A::stop-commands::x",
  ]);
});

test("nothing is annotated outside GitHub Actions", () => {
  expect(annotationsOf(report, "/repo", {})).toEqual([]);
});
