import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { open } from "node:fs/promises";

const PIECE_BYTES = 2 ** 20;

/** A stream allocates a buffer for each piece, which for checkpoints costs more than the hash. A piece lasts until the next. */
export async function eachPieceOf(path: string, take: (piece: Buffer) => void): Promise<void> {
  // A save may have thousands of small files, and waiting for each read would take longer than reading.
  if (statSync(path).size < PIECE_BYTES) return take(readFileSync(path));
  const file = await open(path);
  try {
    const buffer = Buffer.allocUnsafe(PIECE_BYTES);
    for (;;) {
      const { bytesRead } = await file.read(buffer);
      if (bytesRead === 0) return;
      take(buffer.subarray(0, bytesRead));
    }
  } finally {
    await file.close();
  }
}

/** SHA-256, in hexadecimal. It is what histories hold. */
export async function digestOfFile(path: string): Promise<string> {
  const hash = createHash("sha256");
  await eachPieceOf(path, (piece) => hash.update(piece));
  return hash.digest("hex");
}
