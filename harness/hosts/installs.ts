import { createHash } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { lock } from "proper-lockfile";
import { SetupError } from "../base/errors.ts";
import { findProgram } from "./find-program.ts";
import { runTool } from "./process.ts";
import { removeFolder } from "./remove-folder.ts";

export interface InstallContext {
  cacheDir: string;
  progress: (message: string) => void;
}

export const findConda = (): string | undefined =>
  ["micromamba", "mamba", "conda"].map((name) => findProgram(name)).find(Boolean);

/** A cached conda-forge environment, with any PyPI packages added on top. Returns its `bin` folder. */
export async function installFromConda(
  name: string,
  packages: string[],
  context: InstallContext,
  fromPip: string[] = [],
): Promise<string> {
  const conda = findConda();
  if (!conda) throw new SetupError("micromamba, mamba and conda are not on PATH");
  const folder = await installOnce(name, ["conda-forge", ...packages, ...fromPip], context, async (prefix) => {
    await runTool([
      conda,
      "create",
      "--yes",
      "--prefix",
      prefix,
      "--override-channels",
      "--channel",
      "conda-forge",
      ...packages,
    ]);
    if (fromPip.length > 0) await pipInstall(prefix, fromPip);
  });
  return join(folder, "bin");
}

const pipInstall = (prefix: string, packages: string[]) =>
  runTool([join(prefix, "bin", "python"), "-m", "pip", "install", "--no-input", ...packages]);

/** A cached virtual environment. Returns its `bin` folder. */
export async function installFromPip(name: string, packages: string[], context: InstallContext): Promise<string> {
  const folder = await installOnce(name, ["pip", ...packages], context, async (prefix) => {
    await runTool(["python3", "-m", "venv", prefix]);
    await pipInstall(prefix, packages);
  });
  return join(folder, "bin");
}

/** The marker is written last, so an install that was interrupted is removed and done again. */
export async function installOnce(
  name: string,
  recipe: string[],
  { cacheDir, progress }: InstallContext,
  install: (folder: string) => Promise<unknown>,
): Promise<string> {
  const digest = createHash("sha256")
    .update(JSON.stringify([process.arch, recipe]))
    .digest("hex")
    .slice(0, 10);
  const folder = join(cacheDir, "tools-v1", `${name}-${digest}`);
  const marker = join(folder, ".spotcheck-complete");
  if (existsSync(marker)) return folder;

  await mkdir(join(folder, ".."), { recursive: true });
  progress(`Installing ${name} from ${recipe[0]} (${recipe.slice(1).join(", ")}) into ${folder}`);
  const started = Date.now();
  const elapsed = () => `${Math.round((Date.now() - started) / 1000)} s`;
  const ticker = setInterval(() => progress(`  still installing ${name}, ${elapsed()}`), 15_000);
  const release = await lock(folder, { realpath: false, retries: { retries: 7200, factor: 1, minTimeout: 500 } });
  try {
    if (!existsSync(marker)) {
      await removeFolder(folder);
      await install(folder);
      await writeFile(marker, `${recipe.join("\n")}\n`);
    }
  } finally {
    clearInterval(ticker);
    await release();
  }
  progress(`Installed ${name} in ${elapsed()}`);
  return folder;
}
