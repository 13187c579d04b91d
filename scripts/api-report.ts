// Compares each entry's types, and all that they refer to, with the committed report. --write updates the report.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Extractor, ExtractorConfig, ExtractorLogLevel } from "@microsoft/api-extractor";
import { scratchFolder } from "../harness/hosts/reaper.ts";

const entries: Record<string, { types?: string }> = JSON.parse(readFileSync("package.json", "utf8")).exports;
const silent = { default: { logLevel: ExtractorLogLevel.None } };

for (const [entry, { types }] of Object.entries(entries)) {
  if (!types) continue;
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: resolve("package.json"),
    configObjectFullPath: undefined,
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: {
        skipLibCheck: true,
        overrideTsconfig: { compilerOptions: { module: "nodenext", strict: true, types: ["node"] }, files: [types] },
      },
      apiReport: {
        enabled: true,
        reportFileName: entry.slice(2) || "spotcheck",
        reportFolder: resolve("fixtures/api"),
        reportTempFolder: scratchFolder("api"),
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: silent, tsdocMessageReporting: silent },
    },
  });
  const { succeeded } = Extractor.invoke(config, {
    localBuild: process.argv.includes("--write"),
    printApiReportDiff: true,
    messageCallback(message) {
      message.handled = message.logLevel === ExtractorLogLevel.Info;
    },
  });
  if (succeeded) continue;
  console.error(
    `The types of ${entry} changed. If that is meant, say so in CHANGELOG.md, and run: npm run api-report -- --write`,
  );
  process.exitCode = 1;
}
