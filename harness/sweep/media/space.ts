import { statfsSync } from "node:fs";
import { SetupError } from "../../base/errors.ts";
import { formatBytes } from "../../base/wording.ts";

const SPARE_BYTES = 256 * 2 ** 20;

export function requireSpace(folder: string, bytes: number): void {
  const { bavail, bsize } = statfsSync(folder);
  if (bavail * bsize > bytes + SPARE_BYTES) return;
  const amounts = `${formatBytes(bavail * bsize)} is free, and ${formatBytes(bytes + SPARE_BYTES)} is needed`;
  throw new SetupError(
    `The sweep would fill the disk of ${folder}: ${amounts}. Point TMPDIR at a larger one, lower --jobs, or use a smaller model.`,
  );
}
