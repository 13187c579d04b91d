import { expect, test } from "vitest";
import { fingerprint } from "../../../fixtures/unit/simulated.ts";
import type { Fingerprint } from "../../history/inside.ts";
import { counterpartOf } from "./gap.ts";

test.for<[string, Partial<Fingerprint>, boolean]>([
  ["the same content, part and role", {}, true],
  ["other content", { digest: "other" }, false],
  ["another part", { part: "optimizer" }, false],
  ["another role", { role: "buffers" }, false],
])("whether a tensor under another name, with %s, is the same one", ([, change, isSame]) => {
  const wanted = fingerprint("model", 1, { part: "weights", role: "trained" });
  const renamed = { ...wanted, name: "network", ...change };
  expect(counterpartOf(wanted, [renamed])).toBe(isSame ? renamed : undefined);
});
