import { expect } from "spotcheck/vitest";
import { type Parts, programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/programs.ts";

test.for<[string, Parts, string]>([
  ["opens nothing", { load: "dict(FRESH)" }, "opens no file of the checkpoint"],
  ["loads all but its step", { fault: 's["step"] = 0' }, "reads state, yet begins at the first step"],
])("a restart that %s starts over, and the cause says which", async ([, parts, cause], { verify, folder }) => {
  const cwd = await folder({ "train.py": programOf({ fault: "", ...parts }) });
  const { findings } = await verify({ cwd, command: ["python", "train.py", "{checkpoint_dir}", "broken"] });
  expect(findings).toContainEqual(
    expect.objectContaining({ id: "lost-work after any kill", likelyCause: expect.stringContaining(cause) }),
  );
});
