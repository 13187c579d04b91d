import { expect, test } from "vitest";
import { runTool, startProcess } from "./process.ts";

test("lines end at CR or LF, an endless one comes in pieces, and the last needs no end", async () => {
  const lines: string[] = [];
  const script = String.raw`process.stdout.write("a\r\nb\rc\n" + "x".repeat(600000))`;
  await (await startProcess([process.execPath, "-e", script], { onLine: (line) => lines.push(line) })).exited;
  expect(lines.map((line) => line.length)).toEqual([1, 1, 1, 262_144, 262_144, 75_712]);
});

test("a program that is missing or fails is named", async () => {
  await expect(startProcess(["no-such-program"])).rejects.toThrow("Cannot start no-such-program");
  await expect(runTool(["sh", "-c", "echo why >&2; exit 4"])).rejects.toThrow("exited with 4:\nwhy");
});
