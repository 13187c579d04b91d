// What `spotcheck.verify` in Python starts. It reads the options as one line of JSON, and answers with one.
import { once } from "node:events";
import { createInterface } from "node:readline";
import { sweepAndReport, type VerifyOptions } from "../api/verify.ts";
import { InputError, messageOf } from "../base/errors.ts";
import { FieldsError } from "../base/validate.ts";
import { readSettings } from "../model/settings.ts";
import { sweepText } from "../report/sweep-text.ts";

const inSnakeCase = (name: string) => name.replace(/[A-Z]/g, "_$&").toLowerCase();
const inCamelCase = (fields: object) =>
  Object.fromEntries(
    Object.entries(fields).map(([name, value]) => [name.replace(/_(\w)/g, (_, letter) => letter.toUpperCase()), value]),
  );

/** An error names options as the caller wrote them. */
const forPython = (error: unknown) => (error instanceof FieldsError ? error.spelled(inSnakeCase) : messageOf(error));

const input = createInterface({ input: process.stdin });
const [line] = await once(input, "line");
// The input stays open for as long as the caller lives and waits.
const abandoned = new AbortController();
input.once("close", () => abandoned.abort());

let answer: object;
try {
  const { options, settings } = JSON.parse(line);
  const { report, page } = await sweepAndReport(
    inCamelCase(options) as VerifyOptions,
    readSettings(inCamelCase(settings)),
    {
      tell() {},
      signal: abandoned.signal,
    },
  );
  answer = { report, page, text: `${sweepText(report)}\nReport: ${page}` };
} catch (error) {
  answer = { error: forPython(error), isInputError: error instanceof InputError };
}
process.stdout.on("error", () => {});
console.log(JSON.stringify(answer));
process.stdin.destroy();
