// The Node worker travels into jobs alone, so it is bundled with the harness's storage and what that imports.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const BUNDLE = "dist/worker/bundle.cjs";

const { outputFiles, metafile } = await build({
  entryPoints: ["harness/worker/main.ts"],
  bundle: true,
  platform: "node",
  target: "node18",
  // `require`, unlike `import`, also looks in NODE_PATH, where an image keeps its S3 SDK.
  format: "cjs",
  external: ["@aws-sdk/client-s3"],
  metafile: true,
  write: false,
});

function licenceOf(folder) {
  const file = readdirSync(folder).find((name) => /^licen[cs]e/i.test(name));
  return `/*! ${folder}\n\n${readFileSync(join(folder, file), "utf8")}*/\n`;
}

const packages = Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []);
const licences = [...new Set(packages)].map(licenceOf);
const text = [outputFiles[0].text, ...licences].join("\n");
// A build may run while tests start workers from this file.
if (!existsSync(BUNDLE) || readFileSync(BUNDLE, "utf8") !== text) writeFileSync(BUNDLE, text);
