import { cpSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { CHECKOUT } from "../fixtures/checkout.ts";
import { prepareMachine } from "../harness/hosts/machine.ts";
import { readSettings } from "../harness/model/settings.ts";
import { installMinio } from "../harness/storage/s3-server.ts";
import { toolCache } from "../scripts/tools.ts";
import { conclude, unless } from "./results.ts";
import { drive, flags, Workshop } from "./workshop.ts";

// It is also too long for the path of a socket.
const AWKWARD = "Mes modèles (2e essai) 模型 100% 'fin' #1 & $HOME and a name that goes on for long enough";
const NOBODY = 65534;

/** Uses an installed copy of the package, with it, the project and the temporary folder all under an awkward name. */
export default async function places(): Promise<void> {
  const isRoot = process.getuid?.() === 0;
  for (const asNobody of isRoot ? [false, true] : [false]) {
    // Not a scratch folder, which only its owner may enter.
    const top = mkdtempSync(join(tmpdir(), "soak-"));
    try {
      await tryEverything(top, asNobody);
    } finally {
      rmSync(top, { recursive: true, force: true });
    }
  }
}

async function tryEverything(top: string, asNobody: boolean): Promise<void> {
  const workshop = await Workshop.open(join(top, AWKWARD));
  const main = join(installPackage(workshop.project), "dist/cli/main.js");
  const env = { HOME: workshop.root, PATH: `${await copyTools(top)}:/usr/bin:/bin` };
  const train = ["python3", "train.py", "--out={checkpoint_dir}"];
  workshop.write("spotcheck.yml", JSON.stringify({ jobs: { modèle: { command: train.join(" "), verify: true } } }));
  workshop.write("mon dossier é/state.json", "mine");
  workshop.write(
    "torn.py",
    "import sys, pathlib\nf = pathlib.Path(sys.argv[1], 'état 1')\nfor n in range(int(f.read_text()) if f.exists() else 0, 6): print(f'step={n} loss={n}'); f.write_text(str(n + 1))",
  );
  if (asNobody) await execa`chown -R --no-dereference ${`${NOBODY}:${NOBODY}`} ${top}`;
  const through = asNobody ? ["setpriv", `--reuid=${NOBODY}`, `--regid=${NOBODY}`, "--clear-groups"] : [];

  const check = async (what: string, args: string[], expected: RegExp, more: Record<string, string> = {}) => {
    const ran = await workshop.run(args, { through, env: { ...env, ...more }, seconds: 90 });
    conclude(`${what}${asNobody ? ", as nobody" : ""}`, unless(ran, expected), (await workshop.leftovers()).join(", "));
    return ran.output;
  };
  await check("verify", [main, "verify", "--", ...train], /PASS/);
  await check("verify --sagemaker", [main, "verify", "--sagemaker", "--", ...train], /PASS/);
  await check(
    "verify --checkpoint-dir",
    [main, "verify", "--checkpoint-dir=mon dossier é", "--", "python3", "train.py", ...flags({ out: "mon dossier é" })],
    /PASS/,
  );
  const found = await check(
    "a finding",
    [main, "verify", "--", "python3", "torn.py", "{checkpoint_dir}"],
    /killed .*état 1/,
  );
  const paste = `require("child_process").spawnSync(${JSON.stringify(/replay +(.*)/.exec(found)?.[1])}, { shell: true, stdio: "inherit" })`;
  await check("its replay, pasted into a shell", ["-e", paste], /FAIL restart-failed/);
  await check("run", [main, "run"], /1 of 1 jobs passed/);
  await check(
    "up",
    [main, "up", "--", "env", "SPOTCHECK_TARGET=aws", process.execPath, ...drive("job")],
    /steps 1 to 12/,
  );
  for (const hosts of ["sandbox", "process"])
    await check(`an interrupted job on two ${hosts} hosts`, drive("resume", { instanceCount: 2 }), /result: pass/, {
      SPOTCHECK_HOSTS: hosts,
    });
  await check("a trainer", drive("trainer", { storagePath: "mes essais", name: "essai n°1 100%" }), /12 iterations/);
  await check("its restore", drive("restore", { uri: "mes essais/essai n°1 100%" }), /12 iterations, 0 since/);
}

function installPackage(project: string): string {
  const installed = join(project, "node_modules/spotcheck");
  rmSync(installed);
  for (const part of ["package.json", "dist", "harness"])
    cpSync(join(CHECKOUT, part), join(installed, part), { recursive: true });
  symlinkSync(join(CHECKOUT, "node_modules"), join(installed, "node_modules"));
  return installed;
}

/** Another user cannot read this one's cache. Returns a `PATH` with MinIO and bubblewrap. */
async function copyTools(into: string): Promise<string> {
  const { sandbox } = await prepareMachine(readSettings(), toolCache);
  const bins = [await installMinio(toolCache), ...("bwrap" in sandbox ? [join(sandbox.bwrap, "..")] : [])];
  mkdirSync(join(into, "tools"));
  return bins
    .map((bin, index) => {
      if (!bin.startsWith(toolCache.cacheDir)) return bin;
      cpSync(join(bin, ".."), join(into, "tools", String(index)), { recursive: true, verbatimSymlinks: true });
      return join(into, "tools", String(index), "bin");
    })
    .join(":");
}
