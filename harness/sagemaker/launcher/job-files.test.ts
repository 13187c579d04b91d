import { mkdir, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { create } from "tar";
import { expect, vi } from "vitest";
import type { EventBody } from "../../history/events.ts";
import type { Python } from "../../hosts/python.ts";
import { FileStorage } from "../../storage/file-storage.ts";
import { test } from "../../vitest/fixtures.ts";
import { JobFiles } from "./job-files.ts";

const START = { at: 0, attempt: 2, restoredFiles: 1 };
const LIMITS = { bytes: 1000, files: 5 };
const noPython = { python: () => Promise.reject(new Error("no Python")) };

async function write(folder: string, files: Record<string, string>): Promise<string> {
  await mkdir(folder, { recursive: true });
  for (const [name, text] of Object.entries(files)) {
    await mkdir(dirname(join(folder, name)), { recursive: true });
    await writeFile(join(folder, name), text);
  }
  return folder;
}

async function archiveOf(scratch: string, files: Record<string, string>, members = ["."]) {
  const [cwd, output] = [await write(join(scratch, "model"), files), await write(join(scratch, "s3"), {})];
  await create({ cwd, file: join(output, "model.tar.gz"), gzip: true, preservePaths: true }, members);
  return new FileStorage(output);
}

const byPath = (events: EventBody[]) =>
  Object.fromEntries(events.map((event) => [`${event.type} ${"path" in event && event.path}`, event]));

test("a model gives the same events packed and unpacked, with its keys", async ({ scratch, machine }) => {
  const files = new JobFiles(START, { python: async () => ({ executable: machine.python }) as Python });
  const model = { "sub/model.json": '{"w": 0.5}', "model.json.sagemaker-uploaded": "" };
  const packed = await files.uploads(await archiveOf(scratch, model));
  expect(packed).toMatchObject([
    { path: "/opt/ml/model/sub/model.json", attempt: 2, isShipped: true, inState: false, values: [{ name: "w" }] },
  ]);

  await write(join(scratch, "output"), { "scores.txt": "1", "spotcheck.probe": "{}" });
  const [unpacked, ...output] = await files.uploads(new FileStorage(scratch));
  expect([unpacked]).toEqual(packed);
  expect(output).toMatchObject([{ path: "/opt/ml/output/data/scores.txt", written: true }]);
  expect(output[0]).not.toHaveProperty("isShipped");
});

test("a job that shipped nothing has no events, and starts no Python", async ({ scratch }) => {
  const python = vi.fn();
  expect(await new JobFiles(START, { python }).uploads(new FileStorage(scratch))).toEqual([]);
  expect(python).not.toHaveBeenCalled();
});

test("a link counts as its target's name, and is not followed", async ({ scratch }) => {
  await symlink(scratch, join(await write(join(scratch, "model"), {}), "link"));
  const events = await new JobFiles(START, noPython).uploads(await archiveOf(scratch, { a: "1" }));
  expect(Object.keys(byPath(events))).toEqual(["artifact /opt/ml/model/a", "artifact /opt/ml/model/link"]);
});

test.for<[string, Record<string, string>, string[]]>([
  ["too large", { big: "0".repeat(2000) }, ["."]],
  ["too many", Object.fromEntries([..."abcdef"].map((name) => [name, ""])), ["."]],
  ["unparsed", { "../outside-the-model": "1" }, ["../outside-the-model"]],
])("a model that is %s is unread", async ([because, files, members], { scratch }) => {
  const events = await new JobFiles(START, noPython, LIMITS).uploads(await archiveOf(scratch, files, members));
  expect(events).toMatchObject([{ type: "file-unread", path: "/opt/ml/model", because }]);
});

test("a store that refuses leaves each folder unread", async ({ scratch }) => {
  const storage = new FileStorage(scratch);
  vi.spyOn(storage, "list").mockImplementation(() => {
    throw new Error("AccessDenied");
  });
  const files = new JobFiles(START, noPython);
  expect([...(await files.checkpoints(storage)), ...(await files.uploads(storage))]).toMatchObject(
    ["checkpoints", "model", "output/data"].map((name) => ({ path: `/opt/ml/${name}`, because: "no access" })),
  );
});

test("checkpoints are artifacts, those that were written are saves too, and one past the limit is named", async ({
  scratch,
}) => {
  await write(scratch, { oldest: "0".repeat(2000), best: "1", last: "2" });
  for (const [index, name] of ["oldest", "best", "last"].entries()) await utimes(join(scratch, name), 0, 10 * index);
  const events = await new JobFiles({ ...START, at: 15_000 }, noPython, LIMITS).checkpoints(new FileStorage(scratch));
  expect(events).toHaveLength(4);
  expect(byPath(events)).toMatchObject({
    "save-read last": {},
    "artifact /opt/ml/checkpoints/last": { written: true, inState: true },
    "artifact /opt/ml/checkpoints/best": { written: false, inState: true },
    "file-unread /opt/ml/checkpoints/oldest": { because: "too large" },
  });
});
