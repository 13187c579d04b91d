import type { Lost } from "../../judge/state/lost.ts";
import type { SourceLine } from "../../model/findings.ts";
import type { Cause } from "./cause.ts";
import type { Loss } from "./losses.ts";
import type { Scene } from "./scene.ts";

/** Why one finding came about, as data. `report/` puts it into words, and makes a fix of it. */
export interface Diagnosis {
  /** Each independent loss that was shown, the root cause first. */
  losses: Loss[];
  /** What the judge found lacking, and those do not explain. */
  lost: Lost[];
  /** A restart has shown that nothing else was lost. */
  isComplete: boolean;
  cause?: Cause;
  sources: SourceLine[];
  scene: Scene;
  /** What kept some of it from being found. */
  failure?: string;
}
