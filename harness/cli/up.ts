import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { quote } from "shlex";
import { loadDataFile } from "../base/data-file.ts";
import { printProgress } from "../base/progress.ts";
import { maskError, secretsIn, secretsOfCommand } from "../base/secrets.ts";
import { runAttached } from "../hosts/process.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { scenarioSchema } from "../model/scenario.ts";
import { overrideSettings, readSettings } from "../model/settings.ts";

export interface UpOptions {
  scenario?: string;
  calls?: string;
}

// Left set, these would send a client to other credentials or another endpoint.
const OTHER_AWS_SETTINGS = /^AWS_(?!CA_BUNDLE$|MAX_ATTEMPTS$|RETRY_MODE$|PAGER$|DEFAULT_OUTPUT$|SDK_JS_)/;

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
    const variables = {
      ...session.environment,
      SAGEMAKER_USER_CONFIG_OVERRIDE: await writeSdkConfig(await session.defaultBucket()),
    };
    const stale = Object.keys(process.env).filter(
      (name) => OTHER_AWS_SETTINGS.test(name) && /^\w+$/.test(name) && !(name in variables),
    );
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

/** The SageMaker Python SDK ignores the endpoint variables for telemetry and for finding its default bucket. */
async function writeSdkConfig(bucket: string): Promise<string> {
  const path = join(scratchFolder("sdk"), "config.yaml");
  const Modules = { TelemetryOptOut: true, Session: { DefaultS3Bucket: bucket } };
  await writeFile(path, JSON.stringify({ SchemaVersion: "1.0", SageMaker: { PythonSDK: { Modules } } }));
  return path;
}
