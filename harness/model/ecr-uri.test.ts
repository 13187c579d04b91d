import { expect, test } from "vitest";
import { formatEcrUri, parseEcrUri } from "./ecr-uri.ts";

const digest = `sha256:${"a".repeat(64)}`;

test.for([
  [
    "dkr.ecr.mx-central-1.amazonaws.com/team/a/b:2.1-gpu",
    { region: "mx-central-1", repository: "team/a/b", tag: "2.1-gpu" },
  ],
  [`dkr.ecr.cn-north-1.amazonaws.com.cn/img@${digest}`, { region: "cn-north-1", tag: undefined, digest }],
  [`dkr.ecr-fips.us-gov-west-1.amazonaws.com/img:t@${digest}`, { region: "us-gov-west-1", tag: "t", digest }],
  ["dkr-ecr.eu-west-1.on.aws/img", { region: "eu-west-1", tag: "latest" }],
  ["dkr-ecr-fips.us-east-1.on.aws/img", { region: "us-east-1" }],
  ["dkr-ecr.cn-northwest-1.on.amazonwebservices.com.cn/img", { region: "cn-northwest-1" }],
  ["dkr.ecr.eusc-de-east-1.amazonaws.eu/img", { region: "eusc-de-east-1" }],
  ["dkr.ecr.us-iso-east-1.c2s.ic.gov/img", { region: "us-iso-east-1" }],
] as const)("parses %s", ([rest, expected]) => {
  expect(parseEcrUri(`123456789012.${rest}`)).toMatchObject({ account: "123456789012", ...expected });
});

test("other registries are not ECR, a bad name is refused, and China has its own domain", () => {
  expect(["python:3", "123456789012.dkr.ecr.us-east-1.amazonaws.com.example.com/img"].map(parseEcrUri)).toEqual([
    undefined,
    undefined,
  ]);
  expect(() => parseEcrUri("123456789012.dkr.ecr.us-east-1.amazonaws.com/Upper")).toThrow("lower case");
  expect(formatEcrUri({ account: "1", region: "cn-north-1", repository: "r", tag: "t" })).toBe(
    "1.dkr.ecr.cn-north-1.amazonaws.com.cn/r:t",
  );
});
