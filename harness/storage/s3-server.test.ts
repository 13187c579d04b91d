import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { toolCache } from "../../scripts/tools.ts";
import { readSettings, type SettingsInput } from "../model/settings.ts";
import { openSession } from "../sagemaker/launcher/session.ts";
import { test } from "../vitest/fixtures.ts";
import { startS3Server } from "./s3-server.ts";

async function start(settings: SettingsInput) {
  const server = await startS3Server(readSettings(settings, {}), toolCache);
  onTestFinished(server.stop);
  return server;
}

async function roundTrip(settings: SettingsInput, scratch: string): Promise<string[]> {
  const session = await openSession(settings);
  await writeFile(join(scratch, "a b+ü"), "text");
  return session.download(await session.upload(scratch), join(scratch, "back")).finally(session.close);
}

test("a configured endpoint works with credentials of its own, and says when they are wrong", async ({ scratch }) => {
  const { address, description } = await start({});
  expect(description).toContain("the configured endpoint: SPOTCHECK_S3_ENDPOINT is not set");

  const settings = {
    s3Endpoint: address.endpoint,
    s3AccessKey: address.credentials.accessKeyId,
    s3SecretKey: address.credentials.secretAccessKey,
  };
  expect(await roundTrip(settings, scratch)).toEqual(["a b+ü"]);
  await expect(start({ ...settings, s3SecretKey: undefined })).rejects.toThrow(
    "set SPOTCHECK_S3_ACCESS_KEY and SPOTCHECK_S3_SECRET_KEY",
  );
});

test("moto serves as the last resort", async ({ scratch }) => {
  expect(await roundTrip({ s3Source: "moto" }, scratch)).toEqual(["a b+ü"]);
});
