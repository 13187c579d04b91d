import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { test } from "../vitest/fixtures.ts";
import {
  mask,
  maskDeep,
  maskError,
  secretsIn,
  secretsOfCommand,
  secretsOfDotenv,
  secretsOfDotenvFile,
} from "./secrets.ts";

// Built from pieces, so that no scanner takes this file for holding one.
const random = (length: number) => "aB3xK9mQ".repeat(16).slice(0, length);
const pem = (edge: string) => `-----${edge} RSA ${"PRIVATE"} KEY-----`;
const url = (password: string) => `postgres://me:${password}@db/runs`;

test.for([
  ["AKIA", "Q7".repeat(8)],
  ["hf", `_${random(34)}`],
  ["ghp", `_${random(36)}`],
  ["github", `_pat_${random(60)}`],
  ["sk", `-proj-${random(48)}`],
  ["xoxb", `-12-${random(24)}`],
  ["ey", `J${random(20)}.${random(30)}.${random(43)}`],
])("a token that starts with %s is known by its shape", (pieces) => {
  expect(mask(`got ${pieces.join("")}, loss=1.5`, [])).toBe("got ***, loss=1.5");
});

test.for([
  url("§"),
  "redis://:§@cache:6379",
  "Authorization: Bearer §",
  "{'Authorization': 'Basic §'}",
  "https://b.test/k?X-Amz-Signature=§&X-Amz-Expires=60",
  `${pem("BEGIN")}§${pem("END")}`,
  "password=§ step=3",
  "step=3,token=§,loss=0.5",
  '{"api_key": "§", "loss": 0.5}',
  '{\\"apiKey\\":\\"§\\"}',
  "train.py --wandb_key § --lr 0.1",
  "['train.py', '--token', '§']",
  "Namespace(hub_token='§')",
  "+auth.token=§",
  "  db_pass: §",
  "VENDOR_KEY=§",
  "train.py --auth § --lr 0.1",
  "API_KEY_2=§ SECRET_KEY_BASE=",
  "Authorization: §",
])("%s", (line) => {
  expect(mask(line.replace("§", random(24)), [])).toBe(line.replace("§", "***"));
});

test("short values, awkward passwords and the lines of a private key are masked", () => {
  expect(mask("password=x --token y", [])).toBe("password=*** --token ***");
  for (const password of ["p@ss", "a/b+c"]) expect(mask(url(password), [])).toBe(url("***"));
  expect(mask(random(64), [])).toBe("***");
});

test.for([
  "token=5.123456 loss_per_token=0.123456 ms/token: 12.5ms secret=1e-05 token=nan",
  "eos_token=</s> pad_token='[PAD]' next_token=hello metric_key=val_loss hub_token=<HUB_TOKEN>",
  "{'token': tensor(0.5), 'secret': np.float32(0.25), 'api_key': None, 'secret_loss': '0.5'}",
  "per token: loss=0.5 secret: acc 0.9",
  "token=\u001b[1m0.5\u001b[0m",
  "step=123456 training_loss=0.1234567 step 123456/200000",
  "auth: failed use_auth=yes secret_name=prod tokens=512 tokenizer=gpt2",
  "SyntaxError: Unexpected token: else",
  'print("token=", value, "loss=", 0.5)',
  "--token --steps 5 forward_pass=fused credentials=/etc/keys/gcp.json",
  "http://localhost:8080/@me docker://python:3.11@sha256:ab sk-learn-baseline-with-a-long-name",
  "0123456789abcdef".repeat(4),
])("%j stays", (line) => {
  expect(mask(line, ["123456", "training", "0.123456"])).toBe(line);
});

test("a known value is masked however it is spelled", () => {
  const secret = 'pä ss/"w!';
  const spellings = [secret, encodeURIComponent(secret), "p%C3%A4+ss%2F%22w%21", 'p\\u00e4 ss/\\"w!', "123456"];
  expect(mask(spellings.join(" "), [secret, "123456"])).toBe("*** *** *** *** ***");
});

test.for(["token=", "token='", "a_key=", "://a:", "eyJ", "sk-", "-", " ", pem("BEGIN"), "A"])(
  "a megabyte of %j takes no quadratic time",
  (piece) => {
    const started = process.cpuUsage();
    mask(piece.repeat(2 ** 20 / piece.length), ["some-secret"]);
    expect(process.cpuUsage(started).user / 1e6).toBeLessThan(10);
  },
);

test("a command gives up its secrets, and nothing else", () => {
  const script = `DB_PASS=four; train --api-key 'five 5' --db ${url("six%21")}`;
  const words = ["env", "HF_TOKEN=one", "--wandb_key", "two", "+auth.token='three'", "sh", "-c", script];
  const ordinary = ["--sort_key", "length", "--use_auth_token", "--eos_token", "end", "--token", "512"];
  expect(secretsOfCommand([...words, ...ordinary])).toEqual(
    expect.arrayContaining(["one", "two", "three", "four", "five 5", "six%21", "six!"]),
  );
  expect(secretsOfCommand(ordinary)).toEqual([]);
});

test("variables are secrets by name or by form", () => {
  const secret = { WANDB_KEY: "one", DB_PASS: "two", GITHUB_PAT: "three", DATABASE_URL: url("four") };
  const ordinary = { sort_key: "length", PWD: "/home", SSH_AUTH_SOCK: "/run/a", GOOGLE_CREDENTIALS: "/etc/gcp.json" };
  expect(secretsIn([secret, ordinary])).toEqual(["one", "two", "three", "four"]);
  const nested = { args: ["--token", "one"], env: [{ name: "API_KEY", value: "two" }], auth: "me:three", db_pwd: 4444 };
  expect(secretsIn(nested)).toEqual(["one", "two", "me:three", "three", "4444"]);
});

test("a folder's .env files are read, but not their templates", async ({ scratch }) => {
  await writeFile(join(scratch, ".env"), 'export API_KEY="one" # ours\nEPOCHS=100\n');
  await writeFile(join(scratch, ".env.local"), "DB_PASS=two#2\n");
  await writeFile(join(scratch, ".env.example"), "API_KEY=changeme\n");
  await mkdir(join(scratch, ".env.d"));
  expect(secretsOfDotenv(scratch)).toEqual(["one", "two", "two#2"]);
  expect(secretsOfDotenv(join(scratch, "missing"))).toEqual([]);
});

test("a .env file is read as any editor saves it and as Python reads it, and a pipe is left alone", async ({
  scratch,
}) => {
  const text = `A LINE OF PROSE\r\nDB_PASS="pä\\"ss"\r\nVENDOR=${random(24)}\r\nGIT_SHA=${random(40)}\r\n`;
  const wide = () => Buffer.from(`\ufeff${text}`, "utf16le");
  const path = join(scratch, ".env");
  for (const bytes of [`\ufeff${text}`, wide(), wide().swap16(), wide().subarray(2), Buffer.from(text, "latin1")]) {
    await writeFile(path, bytes);
    expect(secretsOfDotenvFile(path)).toEqual(expect.arrayContaining(['pä"ss', random(24)]));
    expect(secretsOfDotenvFile(path)).not.toContain(random(40));
  }
  await execa("mkfifo", [join(scratch, "pipe.env")]);
  expect(["pipe.env", "missing", "."].flatMap((name) => secretsOfDotenvFile(join(scratch, name)))).toEqual([]);
});

test("data and errors keep their shape", () => {
  const data = { training_loss: Number.NaN, lines: [{ "a-secret": "is a-secret" }], at: new Date(0) };
  expect(maskDeep(data, ["a-secret", "training"])).toEqual({ ...data, lines: [{ "***": "is ***" }] });
  const error = maskError(new TypeError("a-secret", { cause: new Error("a-secret") }), ["a-secret"]);
  expect(error).toMatchObject({ name: "TypeError", message: "***", cause: { message: "***" } });
  expect(error.stack).not.toContain("a-secret");
});
