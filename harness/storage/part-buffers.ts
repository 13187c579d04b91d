import pLimit from "p-limit";

export const PART_BYTES = 8 * 2 ** 20;
export const PARTS_AT_ONCE = 8;
const SMALL_BYTES = 2 ** 18;

/** Transfers that share one of these need no more memory for larger files, or for more of them. */
export class PartBuffers {
  readonly #inFlight = pLimit(PARTS_AT_ONCE);
  readonly #spare: Buffer[] = [];

  /** Waits until a buffer is free, and lends it for as long as `use` takes. */
  lend<T>(length: number, use: (bytes: Buffer) => Promise<T>): Promise<T> {
    if (length <= SMALL_BYTES) return use(Buffer.allocUnsafe(length));
    return this.#inFlight(async () => {
      const spare = this.#spare.pop();
      const buffer = spare && spare.length >= length ? spare : Buffer.allocUnsafeSlow(Math.max(length, PART_BYTES));
      const result = await use(buffer.subarray(0, length));
      // After a failure a socket may still be using the buffer, so only a success gives it back.
      this.#spare.push(buffer);
      return result;
    });
  }
}
