import { expect } from "spotcheck/vitest";
import { PAIRS } from "../fixtures/misleading/pairs.ts";
import { programOf } from "../fixtures/misleading/program.ts";
import { test } from "../fixtures/programs.ts";
import { tagAllBut } from "../fixtures/tags.ts";

for (const { cases, tags } of tagAllBut(PAIRS, (_, index) => index % 3 === 0, "long"))
  test.for(cases)("twins with $habit get their verdicts", { tags }, async (pair, { verify, folder }) => {
    const { sound = "pass", broken = ["diverged after any kill"], options } = pair;
    const sweep = async (twin: string) => {
      const cwd = await folder({ "train.py": programOf(pair) });
      const command = ["python", "train.py", "{checkpoint_dir}", twin];
      const { verdict, findings, summary } = await verify({ cwd, command, ...options });
      const told = [summary, ...findings.map(({ crashPoint, evidence }) => `${crashPoint}: ${evidence}`)].join("\n");
      return { told, got: verdict === "fail" ? findings.map(({ id }) => id) : [verdict] };
    };
    const [ofSound, ofBroken] = await Promise.all([sweep("sound"), sweep("broken")]);
    expect.soft(ofSound.got, ofSound.told).toEqual([sound]);
    expect.soft(ofBroken.got, ofBroken.told).toEqual(broken);
  });
