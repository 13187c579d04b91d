// GitHub Actions shows a line of this form beside the line of source that it names.
import { relative, resolve } from "node:path";
import { isInside } from "./paths.ts";
import type { SweepReport } from "./sweep-report.ts";
import { titleOf } from "./sweep-text.ts";

const asMessage = (text: string) => text.replace(/[%\r\n]/g, encodeURIComponent).replace(/\p{Cc}/gu, " ");
const asProperty = (text: string) => asMessage(text).replace(/[:,]/g, encodeURIComponent);

/** One for each finding that fails the sweep, at the user's own line. None outside GitHub Actions. */
export function annotationsOf({ findings }: SweepReport, workingFolder: string, env: NodeJS.ProcessEnv): string[] {
  const { GITHUB_ACTIONS, GITHUB_WORKSPACE = workingFolder } = env;
  if (GITHUB_ACTIONS !== "true") return [];
  return findings
    .filter(({ accepted }) => !accepted)
    .map((finding) => {
      const { source, lost, evidence, likelyCause, fix } = finding;
      const own = source.find(
        ({ file, inLibrary }) => !inLibrary && isInside(GITHUB_WORKSPACE, resolve(workingFolder, file)),
      );
      const place = own
        ? `file=${asProperty(relative(GITHUB_WORKSPACE, resolve(workingFolder, own.file)))},line=${own.line},`
        : "";
      const message = [lost?.details ?? evidence, likelyCause, fix && `Fix: ${fix}`].filter(Boolean).join("\n");
      return `::error ${place}title=${asProperty(titleOf(finding))}::${asMessage(message)}`;
    });
}
