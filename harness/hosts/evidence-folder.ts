import { mkdirSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { hasCode } from "../base/errors.ts";
import { newEvidenceFolder, type Settings } from "../model/settings.ts";

/** A new folder for a command's evidence. If the usual place cannot be written, it is a temporary one that outlasts the command. */
export function makeEvidenceFolder(settings: Settings, command: string): { folder: string; insteadOf?: string } {
  const folder = newEvidenceFolder(settings, command);
  try {
    mkdirSync(folder, { recursive: true });
    return { folder };
  } catch (error) {
    if (!hasCode(error, "EACCES", "EPERM", "EROFS", "ENOTDIR", "ENOENT")) throw error;
    return { folder: mkdtempSync(join(tmpdir(), "spotcheck-evidence-")), insteadOf: settings.evidenceDir };
  }
}
