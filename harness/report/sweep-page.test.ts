import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { chromium } from "playwright-core";
import { expect } from "vitest";
import { findProgram } from "../hosts/find-program.ts";
import { test } from "../vitest/fixtures.ts";

const MARKUP = "<img src=x onerror=alert(1)>";
const HOSTILE = `
import pathlib, sys
state = pathlib.Path(sys.argv[1], "${MARKUP}")
start = len(list(state.glob("*")))
state.mkdir(exist_ok=True)
for step in range(start + 1, 7):
    print(f"step={step} loss={step + 7 * start} </pre>${MARKUP}")
    (state / str(step)).write_text("x")`;

test("the page shows findings, curves and files in a browser, and markup stays text", async ({
  verify,
  scratch,
  skip,
  onTestFinished,
}) => {
  const executablePath = findProgram("chromium") ?? findProgram("google-chrome");
  skip(!executablePath && !process.env.CI, "needs chromium on PATH");
  await writeFile(join(scratch, "train.py"), HOSTILE);
  const report = await verify({ cwd: scratch, command: ["python", "train.py", "{checkpoint_dir}"] });
  const { writeSweepPage } = await import("./sweep-files.ts");
  const findings = report.findings.map((finding) => ({
    ...finding,
    chart: finding.chart && { ...finding.chart, metric: MARKUP },
  }));
  const path = await writeSweepPage({ ...report, findings });

  const browser = await chromium.launch({
    executablePath,
    args: ["--disable-background-networking", "--disable-component-update"],
  });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  await page.goto(`file://${path}`);
  await page.locator(".map a.diverged").first().click();

  expect(await page.locator("h1").innerText()).toMatch(/^FAIL 1 finding/);
  expect(await page.locator("article polyline").count()).toBe(2);
  expect(await page.locator("article figcaption").innerText()).toContain(MARKUP);
  expect(await page.locator("article > details").textContent()).toContain(`</pre>${MARKUP}`);
  expect(await page.locator(".source pre").first().innerText()).toContain(MARKUP);
  expect(await page.locator(".point:visible").innerText()).toContain(`${MARKUP}/1`);
  expect(await page.locator("img, script").count()).toBe(0);
});
