// Installs the package into an empty project and uses it as the README says: check-package.ts [--git] [--node 24 --vitest 5]
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { glob } from "tinyglobby";
import { scratchFolder } from "../harness/hosts/reaper.ts";

const { values } = parseArgs({
  options: { git: { type: "boolean" }, node: { type: "string" }, vitest: { type: "string", default: "4" } },
});
const cwd = scratchFolder("project");
const here = execa({ stdout: ["pipe", "inherit"], stderr: "inherit" });
const there = execa({ cwd, preferLocal: true, all: true });

const tarball = join(cwd, (await here`npm pack --silent --pack-destination ${cwd}`).stdout.split("\n").at(-1) ?? "");
await here`publint --strict ${tarball}`;
await here`attw ${tarball} --profile esm-only --format ascii --quiet`;

await writeFile(join(cwd, "package.json"), "{}");
const install = (...packages: string[]) =>
  there`npm install --save-dev --engine-strict --prefer-offline --no-audit --no-fund ${packages}`;
await install(
  values.git ? `git+file://${process.cwd()}` : tarball,
  ...(values.node ? [`node-${process.platform}-${process.arch}@${values.node}`] : []),
);
console.log(`Installed, with Node ${(await there`node --version`).stdout}`);

// Our lock file does not reach a user, and the SDK's packages take each other by ranges that its releases for Node 22 meet.
// So package.json pins every one of them, and npm must have settled on those versions alone.
const readJson = async (path: string) => JSON.parse(await readFile(path, "utf8"));
const { dependencies: pinned } = await readJson("package.json");
const sdk = await glob("**/node_modules/@{aws,aws-*,smithy}/*/package.json", { cwd, absolute: true });
assert.ok(sdk.length > 0, "No package of the AWS SDK was installed.");
for (const { name, version } of await Promise.all(sdk.map(readJson)))
  assert.equal(pinned[name], version, `A fresh install got ${name} ${version}. Pin it exactly in package.json.`);

// The command line comes first, since it must work without vitest.
await there`spotcheck init`;
const program = await readFile(join(cwd, "example_train.py"), "utf8");
await writeFile(join(cwd, "torn.py"), program.replace('checkpoint.with_suffix(".partial")', "checkpoint"));
const sweep = await there({ reject: false })`spotcheck verify -- python3 torn.py {checkpoint_dir}`;
assert.match(sweep.all, /restart-failed after a kill during a save/);
assert.equal(sweep.exitCode, 1);

await install(`vitest@${values.vitest}`);
const { all } = await there({ env: { NO_COLOR: "1" } })`vitest run`;
assert.match(all, /S3 is (a )?minio/i);
assert.match(all, /Tests +1 passed/);
await here`tsc --ignoreConfig --noEmit --strict --skipLibCheck --module preserve --types node --typeRoots node_modules/@types ${join(cwd, "resume.test.ts")}`;
console.log(`The package works: init, verify, types, and ${/RUN +(\S+)/.exec(all)?.[1]} of vitest against MinIO`);
