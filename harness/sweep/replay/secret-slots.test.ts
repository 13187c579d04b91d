import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";
import { mask } from "../../base/secrets.ts";
import { HistoryWriter } from "../../history/history-file.ts";
import { test } from "../../vitest/fixtures.ts";
import { asBytes, inJson, reveal, SecretSlots } from "./secret-slots.ts";

const SECRET = "hiddenä/<😀";

function giveReplay(secret: string): void {
  vi.stubEnv("SPOTCHECK_SECRET_1", secret);
  onTestFinished(() => void vi.unstubAllEnvs());
}

test.for([
  SECRET,
  String.raw`hidden\u00e4/<\ud83d\ude00`,
  String.raw`hidden\u00E4/<\uD83D\uDE00`,
  String.raw`hidden\u00e4\/<\ud83d\ude00`,
  String.raw`hidden\u00E4/\u003C\uD83D\uDE00`,
  "hiddenä/\\u003c😀",
  String.raw`hidden\\u00e4/<\\ud83d\\ude00`,
  String.raw`hidden\xe4/<\U0001f600`,
  String.raw`hidden\xE4/<\U0001F600`,
  String.raw`hidden\xc3\xa4/<\xf0\x9f\x98\x80`,
  "hidden%C3%A4%2F%3C%F0%9F%98%80",
])("%s is masked, stays out of a replay, and comes back byte for byte", (spelling) => {
  giveReplay(SECRET);
  const text = `got ${spelling}.`;
  expect(mask(text, [SECRET])).toBe("got ***.");
  const stored = [
    [JSON.stringify([text]), inJson],
    [Buffer.from(text).toString("latin1"), asBytes],
    [Buffer.from(text, "utf16le").toString("latin1"), asBytes],
  ] as const;
  for (const [whole, carrier] of stored) {
    const concealed = new SecretSlots([SECRET]).conceal(whole, carrier);
    expect(concealed.replaceAll("\0", "")).toMatch(/got \{SPOTCHECK_SECRET_1[\w:-]*\}\./);
    expect(reveal(concealed, carrier)).toBe(whole);
  }
});

test("a secret that only its form or its name gives away stays out too", () => {
  const token = ["hf", "aB3xK9mQ".repeat(4)].join("_");
  const pickle = (text: string) => `X\x23\0\0\0${text}q\x01`;
  expect(new SecretSlots([]).conceal(pickle(token), asBytes)).toBe(pickle("{SPOTCHECK_SECRET_1}"));
  const command = (password: string) => JSON.stringify(["abc", "--password", password]);
  expect(new SecretSlots(["abc"]).conceal(command("abc"), inJson)).toBe(command("{SPOTCHECK_SECRET_1}"));
});

test("a secret that is learned while runs go on counts from then on", async ({ scratch }) => {
  const secrets: string[] = [];
  const slots = new SecretSlots(secrets);
  const writer = new HistoryWriter(join(scratch, "history.jsonl"), secrets);
  const print = (line: string) => writer.record({ type: "output", attempt: 1, host: "algo-1", line });
  print("starting");
  secrets.push(SECRET);
  print(SECRET);
  expect((await writer.close()).events).toMatchObject([{ line: "starting" }, { line: "***" }]);
  expect(slots.conceal(SECRET, inJson)).toBe("{SPOTCHECK_SECRET_1}");
});
