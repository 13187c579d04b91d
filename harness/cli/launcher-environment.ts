import { writeFile } from "node:fs/promises";
import { delimiter, join } from "node:path";
import { shippedFile } from "../base/package-files.ts";
import { scratchFolder } from "../hosts/reaper.ts";
import { AWS_DOMAINS } from "../model/regions.ts";
import type { Session } from "../sagemaker/launcher/session.ts";

// Left set, these would send a client to other credentials or another endpoint.
const OTHER_AWS_SETTINGS = /^AWS_(?!CA_BUNDLE$|MAX_ATTEMPTS$|RETRY_MODE$|PAGER$|DEFAULT_OUTPUT$|SDK_JS_)/;

/** What points a user's launcher at the local cloud: the variables to set, and those to unset. */
export async function launcherEnvironment(
  session: Session,
): Promise<{ variables: Record<string, string>; stale: string[] }> {
  const variables = {
    ...session.environment,
    ...pythonSteering(session.environment.AWS_ENDPOINT_URL ?? ""),
    ...proxyExemptions(process.env),
    SAGEMAKER_USER_CONFIG_OVERRIDE: await writeSdkConfig(await session.defaultBucket()),
  };
  const stale = Object.keys(process.env).filter(
    (name) => OTHER_AWS_SETTINGS.test(name) && /^\w+$/.test(name) && !(name in variables),
  );
  return { variables, stale };
}

/** Has each interpreter load `spotcheck_steering.py` as it starts. */
function pythonSteering(endpoint: string): Record<string, string> {
  return {
    PYTHONPATH: [shippedFile("python/site"), process.env.PYTHONPATH].filter(Boolean).join(delimiter),
    SPOTCHECK_STEER_FROM: AWS_DOMAINS.join(","),
    SPOTCHECK_STEER_TO: endpoint,
  };
}

/** A proxy cannot reach this machine's loopback, and would look AWS's names up where the steering does not see it. */
function proxyExemptions(env: NodeJS.ProcessEnv): Record<string, string> {
  const exempt = env.no_proxy ?? env.NO_PROXY ?? "";
  const hasProxy = Object.entries(env).some(([name, value]) => /^(https?|all)_proxy$/i.test(name) && value);
  // Most clients honour the star only when it stands alone.
  if (!hasProxy || exempt.trim() === "*") return {};
  const hosts = [exempt, "127.0.0.1", ...AWS_DOMAINS].filter(Boolean).join(",");
  return { no_proxy: hosts, NO_PROXY: hosts };
}

/** Turns off the SageMaker Python SDK's telemetry, and spares it the search for its default bucket. */
async function writeSdkConfig(bucket: string): Promise<string> {
  const path = join(scratchFolder("sdk"), "config.yaml");
  const Modules = { TelemetryOptOut: true, Session: { DefaultS3Bucket: bucket } };
  await writeFile(path, JSON.stringify({ SchemaVersion: "1.0", SageMaker: { PythonSDK: { Modules } } }));
  return path;
}
