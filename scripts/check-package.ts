// Installs the package into an empty project and uses it as the README says: check-package.ts [--git] [--node 24 --vitest 5]
import assert from "node:assert/strict";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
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
  there`npm install --save-dev --prefer-offline --no-audit --no-fund ${packages}`;
await install(
  values.git ? `git+file://${process.cwd()}` : tarball,
  ...(values.node ? [`node-${process.platform}-${process.arch}@${values.node}`] : []),
);
console.log(`Installed, with Node ${(await there`node --version`).stdout}`);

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
