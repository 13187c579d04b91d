import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { quote } from "shlex";
import { loadDataFile } from "../base/data-file.ts";
import { printProgress } from "../base/progress.ts";
import { maskError, secretsIn, secretsOfCommand } from "../base/secrets.ts";
import { runAttached } from "../hosts/process.ts";
import { scenarioSchema } from "../model/scenario.ts";
import { overrideSettings, readSettings } from "../model/settings.ts";
import { launcherEnvironment } from "./launcher-environment.ts";

export interface UpOptions {
  scenario?: string;
  calls?: string;
}

export function up(command: string[], options: UpOptions): Promise<number> {
  return serve(command, options).catch((error) => {
    throw maskError(error, [...secretsIn(process.env), ...secretsOfCommand(command)]);
  });
}

async function serve(command: string[], options: UpOptions): Promise<number> {
  const scenario = options.scenario === undefined ? {} : await loadDataFile(options.scenario, scenarioSchema);
  const { openSessionWith } = await import("../sagemaker/launcher/session.ts");
  const session = await openSessionWith(overrideSettings(readSettings(), { target: "local" }), scenario);
  try {
    const { variables, stale } = await launcherEnvironment(session);
    if (command.length > 0) {
      return await runAttached(command, {
        ...process.env,
        ...Object.fromEntries(stale.map((name) => [name, undefined])),
        ...variables,
      });
    }
    const stopped = Promise.race(["SIGINT", "SIGTERM"].map((signal) => once(process, signal)));
    // Not masked: these keys are made up for this local cloud, and are printed to be pasted.
    console.log(
      [
        ...stale.map((name) => `unset ${name}`),
        ...Object.entries(variables).map(([name, value]) => `export ${name}=${quote(value)}`),
      ].join("\n"),
    );
    printProgress("The local cloud is up. Paste the lines above into another shell, and press Ctrl-C here to stop it.");
    await stopped;
    return 0;
  } finally {
    await session.close();
    if (options.calls) await writeFile(options.calls, `${JSON.stringify(session.calls(), null, 2)}\n`);
  }
}
