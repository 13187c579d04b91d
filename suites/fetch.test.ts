import { cp, readdir, readFile, rm, truncate, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { fetchCheckpoint } from "spotcheck/trainer";
import { describe, expect } from "spotcheck/vitest";
import { test as base } from "../fixtures/programs.ts";
import { watchS3 } from "../fixtures/s3-watcher.ts";

const CLIENTS = {
  TypeScript: (_python: string) => [
    process.execPath,
    "--input-type=module",
    "-e",
    `const { fetchCheckpoint, fetchResumeSet } = await import("spotcheck/trainer");
     const [kind, uri, cacheDir] = process.argv.slice(1);
     console.log((await (kind === "set" ? fetchResumeSet : fetchCheckpoint)(uri, { cacheDir })) ?? "None");`,
  ],
  Python: (python: string) => [
    python,
    "-c",
    "import sys, spotcheck as s; kind, *rest = sys.argv[1:]; print((s.fetch_resume_set if kind == 'set' else s.fetch_checkpoint)(*rest))",
  ],
};
const PYTHONPATH = join(import.meta.dirname, "../harness/worker");
const SET = {
  "model/it_1.pt": "m",
  "optim/it_1.pt": "o",
  "scheduler/it_1.pt": "s",
  "trainer/it_1.pt": "t",
  "model/it_2.pt": "later",
};
const text = (...path: string[]) => readFile(join(...path), "utf8");

describe.for(["TypeScript", "Python"] as const)("fetching from %s", (language) => {
  const test = base.extend<{ fetch: (kind: "path" | "set", uri: string, env?: object) => ReturnType<typeof execa> }>({
    fetch: ({ session, machine, scratch }, use) =>
      use((kind, uri, env) => {
        const [program = "", ...args] = CLIENTS[language](machine.python);
        return execa(program, [...args, kind, uri, join(scratch, "cache")], {
          env: { ...session.environment, SPOTCHECK_TARGET: "aws", PYTHONPATH, ...env },
        });
      }),
  });
  const printed = async (fetching: PromiseLike<{ stdout: unknown }>) => String((await fetching).stdout);

  test("no path gives none, and a local path passes through", async ({ fetch }) => {
    expect(await printed(fetch("path", ""))).toBe("None");
    expect(await printed(fetch("set", "some/local.pt"))).toBe("some/local.pt");
  });

  test("entries are kept apart, and are fetched again when replaced or damaged", async ({
    fetch,
    upload,
    folder,
    session,
    scratch,
  }) => {
    const a = await upload(await folder({ "run/w.pt": "a", "run2/x": "" }), "a");
    const b = await upload(await folder({ "run/w.pt": "b" }), "b");
    const [folderA, fileB] = await Promise.all([
      printed(fetch("path", `${a}/run`)),
      printed(fetch("path", `${b}/run/w.pt`)),
    ]);
    expect([await readdir(dirname(folderA)), await text(folderA, "w.pt"), await text(fileB)]).toEqual([
      ["run"],
      "a",
      "b",
    ]);
    expect(await fetchCheckpoint(`${a}/run/`, { session, cacheDir: join(scratch, "cache") })).toBe(folderA);

    await rm(fileB);
    await writeFile(join(dirname(fileB), "newer.pt"), "saved here");
    const again = await fetch("path", `${b}/run/w.pt`);
    expect(await text(String(again.stdout))).toBe("b");
    expect(await text(/is now in (\S+)\./.exec(String(again.stderr))?.[1] ?? "", "newer.pt")).toBe("saved here");
    await truncate(fileB);
    expect(await text(await printed(fetch("path", `${b}/run/w.pt`)))).toBe("b");
    await upload(await folder({ "run/w.pt": "c" }), "b");
    expect(await text(await printed(fetch("path", `${b}/run/w.pt`)))).toBe("c");
  });

  test("a file that was overwritten at its own size is fetched again", async ({
    fetch,
    upload,
    folder,
    session,
    scratch,
  }) => {
    const uri = await upload(await folder({ "a.pt": "a", "b.pt": "b" }));
    const entry = await printed(fetch("path", uri));
    const shared = { session, cacheDir: join(scratch, "cache") };
    expect([await fetchCheckpoint(uri, shared), (await fetch("path", uri)).stderr]).toEqual([
      entry,
      expect.not.stringContaining("spotcheck:"),
    ]);

    await writeFile(join(entry, "a.pt"), "x");
    expect(await text(await printed(fetch("path", uri)), "a.pt")).toBe("a");
    await cp(join(entry, "b.pt"), join(entry, "a.pt"), { preserveTimestamps: true });
    expect(await text(await printed(fetch("path", uri)), "a.pt")).toBe("a");
  });

  test("a resume set comes whole, and only a missing extra is let pass", async ({
    fetch,
    upload,
    folder,
    session,
    scratch,
  }) => {
    const run = await upload(await folder(SET), "model/run");
    const model = await printed(
      fetch("set", `${run}/model/it_1.pt`, { SAGEMAKER: "enabled", SPOTCHECK_SCRATCH_ROOT: join(scratch, "fast") }),
    );
    expect(model.startsWith(join(scratch, "fast"))).toBe(true);
    expect([await text(model), await text(model, "../../optim/it_1.pt"), await readdir(dirname(model))]).toEqual([
      "m",
      "o",
      ["it_1.pt"],
    ]);

    await expect(fetch("set", `${run}/model/it_2.pt`)).rejects.toThrow(/nothing at \S+optim\/it_2.pt or \S+scheduler/);
    expect(
      await text(await printed(fetch("set", `${run}/model/it_2.pt`, { SPOTCHECK_RESUME_PARTS: "model,optim?" }))),
    ).toBe("later");
    const forbidding = await watchS3(session, (request) => (request.includes("/extra/") ? "forbid" : "pass"));
    await expect(fetch("set", `${run}/model/it_1.pt`, forbidding.environment)).rejects.toThrow("403");

    await upload(await folder({ "extra/it_1.pt": "e" }), "model/run");
    expect(await text(await printed(fetch("set", `${run}/extra/it_1.pt`)))).toBe("e");
  });

  test("one process downloads, and another takes over when it dies", async ({ fetch, upload, folder, session }) => {
    const uri = `${await upload(await folder({ "w.pt": "weights" }))}/w.pt`;
    let downloads = 0;
    const { environment } = await watchS3(session, (request) =>
      request.startsWith("GET") && ++downloads === 1 ? "hold" : "pass",
    );
    const doomed = fetch("path", uri, environment);
    await expect.poll(() => downloads).toBe(1);
    const waiting = [fetch("path", uri, environment), fetch("path", uri, environment)].map(printed);
    doomed.kill("SIGKILL");
    await expect(doomed).rejects.toThrow("SIGKILL");

    for (const path of await Promise.all(waiting)) expect(await text(path)).toBe("weights");
    expect(downloads).toBe(2);
  });

  test("no key writes outside the cache", async ({ fetch, upload, folder, session }) => {
    const uri = await upload(await folder({ "run/PLACEHOLDER": "" }));
    const { environment } = await watchS3(
      session,
      () => "pass",
      (body) => body.replace("PLACEHOLDER", "../../../ev"),
    );
    await expect(fetch("path", `${uri}/run`, environment)).rejects.toThrow("points outside its folder");
  });
});
