// Looks for false alarms: sweeps every sound twin again and again, with all cores kept busy. sweep-sound-twins.ts [ROUNDS]
import { availableParallelism } from "node:os";
import pMap from "p-map";
import { TWINS, twin } from "../fixtures/resume-faults/twins.ts";
import { scratchFolder } from "../harness/hosts/reaper.ts";
import { readSettings } from "../harness/settings/settings.ts";
import { verify } from "../harness/sweep/verify.ts";

const sweeps = Array.from({ length: Number(process.argv[2] ?? 20) }, () => TWINS).flat();
const settings = readSettings({ evidenceDir: scratchFolder("evidence") });
let accused = 0;

// Each sweep already uses every core, so several at once are each other's load.
await pMap(
  sweeps,
  async ({ kind }) => {
    const { verdict, summary, findings } = await verify(twin(kind, "sound"), settings, { say() {}, progress() {} });
    if (verdict === "pass") return;
    accused++;
    console.log(`${kind}: ${verdict}. ${summary}`, findings);
  },
  { concurrency: availableParallelism() },
);
console.log(`${sweeps.length} sweeps of sound twins, and ${accused} did not pass`);
process.exitCode = accused > 0 ? 1 : 0;
