import { createHash } from "node:crypto";
import { open } from "node:fs/promises";

const PIECE_BYTES = 2 ** 20;

/** SHA-256, in hexadecimal. A stream allocates a buffer for each piece, which for checkpoints costs more than the hash. */
export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  const file = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(Math.min(PIECE_BYTES, (await file.stat()).size + 1));
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return hash.digest("hex");
      hash.update(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}
