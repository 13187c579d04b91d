import { tooManyValues } from "../../history/reader/dialect.ts";
import { outputReader } from "../../history/reader/output.ts";
import { countValues, MOST_VALUES } from "../../history/reader/reading.ts";
import type { Watcher } from "../run/watcher.ts";

/** So much output fits in memory whatever it holds, and its values are counted once the run is over. */
const UNCOUNTED_CHARACTERS = 2 ** 20;

/** Refuses an undisturbed run as soon as it has surely printed too many values, before they fill the memory. */
export function valueLimit(pattern?: string): Watcher {
  const read = outputReader(pattern);
  let [characters, values] = [0, 0];
  return {
    onStart: ({ log }) =>
      log.listen((event) => {
        if (event.type !== "output") return;
        characters += event.line.length;
        if (characters <= UNCOUNTED_CHARACTERS) return;
        values += countValues(read(event.line));
        if (values > MOST_VALUES) throw tooManyValues();
      }),
  };
}
