import { lstatSync, readlinkSync, realpathSync } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { removeFolder } from "../../../hosts/remove-folder.ts";
import type { SweepOptions } from "../../../model/verify-options.ts";
import { namesIn } from "./copy-plan.ts";

/**
 * Without mounts, a run's home folder is links to the entries of the real one. python/supervisor/guard.py turns those into copies
 * where a library writes its cache, so that the write need not be refused.
 */
export class HomeMirror {
  #names = new Set<string>();

  private constructor(readonly paths: { mirror: string; real: string }) {}

  /** Nothing, for a user with no home folder. */
  static of({ env }: SweepOptions, mirror: string): HomeMirror | undefined {
    const home = env.HOME ?? process.env.HOME;
    return home && namesIn(home) ? new HomeMirror({ mirror, real: realpathSync(home) }) : undefined;
  }

  get env(): { HOME: string } {
    return { HOME: this.paths.mirror };
  }

  /** `missing` is a folder that is not there now, and will be for each run. */
  async lay(missing?: string): Promise<void> {
    const { mirror, real } = this.paths;
    this.#names = new Set(namesIn(real));
    if (missing && dirname(missing) === real) this.#names.add(basename(missing));
    await mkdir(mirror, { recursive: true });
    await this.undoChanges();
  }

  /** A link that is as it should be stays, since the warm interpreter may be importing through it. */
  async undoChanges(): Promise<void> {
    const { mirror, real } = this.paths;
    for (const name of new Set([...this.#names, ...(namesIn(mirror) ?? [])])) {
      const [link, target] = [join(mirror, name), join(real, name)];
      if (lstatSync(link, { throwIfNoEntry: false })?.isSymbolicLink() && readlinkSync(link) === target) continue;
      await removeFolder(link);
      if (this.#names.has(name)) await symlink(target, link);
    }
  }
}
