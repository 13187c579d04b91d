import { expect, test } from "vitest";
import { readSettings } from "./settings.ts";

test("variables beat the config, in the spellings that people type", () => {
  const env = {
    SPOTCHECK_HOSTS: " Process ",
    SPOTCHECK_FORWARD_SIGTERM: "YES",
    SPOTCHECK_STOP_GRACE_SECONDS: "1.5",
    SPOTCHECK_REGION: "",
  };
  expect(readSettings({ hosts: "sandbox", region: "eu-west-1" }, env)).toMatchObject({
    hosts: "process",
    forwardSigterm: true,
    stopGraceSeconds: 1.5,
    region: "eu-west-1",
  });
});

test("a bad value is named with where it came from", () => {
  expect(() => readSettings({}, { SPOTCHECK_HOSTS: "docker" })).toThrow(/SPOTCHECK_HOSTS:\n.*"sandbox"/);
  expect(() => readSettings({ host: "process" } as never, {})).toThrow('Unrecognized key: "host"');
});
