import { once } from "node:events";
import { mkdir, statfs, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { SetupError, StorageError } from "../../base/errors.ts";
import { readSettings } from "../../model/settings.ts";
import { test } from "../../vitest/fixtures.ts";
import { sessionOn } from "../launcher/session.ts";
import { startSharedServices } from "../launcher/shared-services.ts";
import { invalid } from "./api-error.ts";
import { MachineFaults } from "./machine-faults.ts";

vi.mock("node:fs/promises", { spy: true });

async function faultsBesideS3(): Promise<MachineFaults> {
  const server = createServer((_, response) => response.writeHead(403).end()).listen(0, "127.0.0.1");
  onTestFinished(() => server.close().closeAllConnections());
  await once(server, "listening");
  return new MachineFaults(`http://127.0.0.1:${(server.address() as AddressInfo).port}`);
}

const noSpace = Object.assign(new Error("ENOSPC"), { code: "ENOSPC" });

test.for<[string, (faults: MachineFaults) => unknown]>([
  ["internal error: oops", (faults) => faults.internal(new TypeError("oops"))],
  ["The disk is full", (faults) => faults.checkError(new StorageError("Cannot download", { cause: noSpace }))],
  [
    "The disk that holds /scratch is full",
    (faults) => {
      vi.mocked(statfs).mockResolvedValueOnce({ blocks: 9, bfree: 1, bavail: 0, bsize: 4096 } as never);
      return faults.checkDisk("/scratch");
    },
  ],
])("%s takes the place of the job's failure, and is not held against the next job", async ([words, strike]) => {
  const faults = await faultsBesideS3();
  const failing = faults.during(async () => {
    await strike(faults);
    throw new Error("the job failed");
  });
  await expect(failing).rejects.toThrow(words);
  expect(await faults.during(async () => "next")).toBe("next");
});

test("a refusal, and a failure of S3 that a scenario may have asked for, are no faults", async ({ scratch }) => {
  const faults = await faultsBesideS3();
  const answers = await faults.during(async () => {
    await faults.checkDisk(scratch);
    return [invalid("no"), new StorageError("HTTP 500")].map((error) => faults.internal(error).type);
  });
  expect(answers).toEqual(["ValidationException", "InternalFailure"]);
});

test("a job whose S3 server dies gives an error of the harness", async ({ scratch, machine }) => {
  const settings = readSettings({ target: "local", python: machine.python, evidenceDir: scratch });
  const { services, stop } = await startSharedServices(settings, () => {});
  const session = await sessionOn(services, {});
  onTestFinished(() => session.close().finally(stop));
  const sourceDir = join(scratch, "code");
  await mkdir(sourceDir);
  await writeFile(join(sourceDir, "train.py"), 'import time\nprint("step=1 loss=1", flush=True)\ntime.sleep(1)');

  const fitting = session
    .estimator({ entryPoint: "train.py", sourceDir })
    .fit({}, { onEvent: ({ type }) => void (type === "step" && stop()) });
  await expect(fitting).rejects.toThrow(SetupError);
  await expect(fitting).rejects.toThrow(/This machine failed.*The S3 server at \S+ stopped answering/);
});
