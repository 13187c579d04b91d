import { mkdir, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect } from "vitest";
import { test } from "../vitest/fixtures.ts";
import { installOnce } from "./installs.ts";

test("an interrupted install is redone from nothing, and a finished one is kept", async ({ scratch }) => {
  let installs = 0;
  const install = (file: string, fails = false) =>
    installOnce("tool", ["pip", "a"], { cacheDir: scratch, progress() {} }, async (folder) => {
      installs++;
      await mkdir(folder);
      await writeFile(join(folder, file), "");
      if (fails) throw new Error("cut off");
    });

  await expect(install("half", true)).rejects.toThrow("cut off");
  const [folder] = await Promise.all([install("whole"), install("whole")]);
  await install("again");

  expect(installs).toBe(2);
  expect(await readdir(folder)).toEqual([".spotcheck-complete", "whole"]);
});
