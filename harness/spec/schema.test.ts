import { expect, test } from "vitest";
import { specJsonSchema } from "./schema.ts";

test("the JSON Schema that ships is the current one (vitest -u rewrites it)", async () => {
  await expect(`${JSON.stringify(specJsonSchema(), null, 2)}\n`).toMatchFileSnapshot("../../spec.schema.json");
});
