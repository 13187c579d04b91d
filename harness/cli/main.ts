#!/usr/bin/env node
// Loading the rest opens many files at once. Where that fails, Node would exit with 1, which says that the user's job failed.
import { hasCode, messageOf } from "../base/errors.ts";

await import("./program.ts").catch((error) => {
  console.error(hasCode(error, "EMFILE", "ENFILE") ? `spotcheck: ${messageOf(error)}` : error);
  process.exitCode = 2;
});
