import { expect, test } from "vitest";
import { isRounded, Saved } from "./in-saves.ts";
import type { Content, Place } from "./notes.ts";

const contentOf = (sample: number[], isDistinct = true): Content => ({
  mark: `${sample.length}:${sample}`,
  isDistinct,
  sample,
});
const EXACT = [0.123456789, -1.987654321, 2.54321987];

test.for<[string, number[], boolean]>([
  ["to bfloat16", [0.12353515625, -1.984375, 2.546875], true],
  ["to float32", EXACT.map(Math.fround), true],
  ["to four decimals", [0.1235, -1.9877, 2.5432], true],
  ["by one small update", EXACT.map((value) => value * 1.0003), false],
  ["to zeros", [0, 0, 0], false],
])("numbers that were changed %s", ([, rough, expected]) => {
  expect(isRounded(contentOf(EXACT), contentOf(rough))).toBe(expected);
});

test("a small count is found only under a key like its own name", () => {
  const keys = ["epoch", "ema_updates"].map((key) => ({ key, ...contentOf([4], false) }));
  const saved = new Saved(new Map([["last.pt", { keys, isWhole: true }]]), ["last.pt"]);
  const keyOf = (holder: string, key: string, owner: string | null = null) => {
    const path = [
      { name: holder, key: holder },
      { name: `${holder}.${key}`, key },
    ];
    const place = { name: `${holder}.${key}`, kind: "number", owner, path } as Place;
    return saved.find({ digest: "4.0", class: "builtins.int", contents: [contentOf([4], false)] }, place)?.key;
  };
  expect([keyOf("ema", "updates"), keyOf("stopper", "waited"), keyOf("scheduler", "last_epoch", "scheduler")]).toEqual([
    "ema_updates",
    undefined,
    undefined,
  ]);
});
