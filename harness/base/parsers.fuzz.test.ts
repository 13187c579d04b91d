import fc from "fast-check";
import { expect, test } from "vitest";
import { FUZZ, soupOf } from "../../fixtures/unit/fuzzing.ts";
import { formatEcrUri, parseEcrUri } from "../model/ecr-uri.ts";
import { parseLocation } from "../storage/locations.ts";
import { InputError } from "./errors.ts";
import { mask } from "./secrets.ts";

function unlessRefused<T>(parse: () => T): T | undefined {
  try {
    return parse();
  } catch (error) {
    expect(error).toBeInstanceOf(InputError);
  }
}

test("any image name is refused, or survives being written and read again", () => {
  const name = soupOf("team", "a1", "/", ":", "-", ".", `@sha256:${"a".repeat(64)}`).map((text) => text.slice(0, 84));
  const property = fc.property(name, fc.constantFrom("us-east-1", "cn-north-1"), (rest, region) => {
    const image = unlessRefused(() => parseEcrUri(`123456789012.dkr-ecr.${region}.on.aws/${rest}`));
    // The property fails if nearly every input is refused.
    fc.pre(image !== undefined);
    expect(parseEcrUri(formatEcrUri(image))).toEqual(image);
  });
  fc.assert(property, FUZZ);
});

test("any text is a key in S3, and after another scheme is a path or is refused", () => {
  const text = soupOf("a", "/", "..", "%", "%2F", "?", "#", " ", "\n", "://", "é");
  const property = fc.property(text, fc.constantFrom("", "file://", "FILE:///"), (rest, scheme) => {
    expect(parseLocation(`s3://bucket/${rest}`)).toEqual({ scheme: "s3", bucket: "bucket", key: rest });
    const location = unlessRefused(() => parseLocation(scheme + rest));
    fc.pre(location !== undefined);
    expect(location).toEqual({ scheme: "file", path: expect.stringMatching(/^\//) });
  });
  fc.assert(property, FUZZ);
});

test("no part of a secret is left, however the secrets overlap", () => {
  const secrets = fc.array(fc.stringMatching(/^[ab]{6,9}$/), { minLength: 1 });
  const property = fc.property(secrets, (some) => {
    const all = [...some, some.join("")];
    expect(mask(`<${all.join("> <")}>`, all)).toMatch(/^(<\*+> ?)+$/);
  });
  fc.assert(property, FUZZ);
});
