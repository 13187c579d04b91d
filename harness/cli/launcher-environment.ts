import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { scratchFolder } from "../hosts/reaper.ts";
import type { Session } from "../sagemaker/launcher/session.ts";

// Left set, these would send a client to other credentials or another endpoint.
const OTHER_AWS_SETTINGS = /^AWS_(?!CA_BUNDLE$|MAX_ATTEMPTS$|RETRY_MODE$|PAGER$|DEFAULT_OUTPUT$|SDK_JS_)/;

/** What points a user's launcher at the local cloud: the variables to set, and those to unset. */
export async function launcherEnvironment(
  session: Session,
): Promise<{ variables: Record<string, string>; stale: string[] }> {
  const variables = {
    ...session.environment,
    SAGEMAKER_USER_CONFIG_OVERRIDE: await writeSdkConfig(await session.defaultBucket()),
  };
  const stale = Object.keys(process.env).filter(
    (name) => OTHER_AWS_SETTINGS.test(name) && /^\w+$/.test(name) && !(name in variables),
  );
  return { variables, stale };
}

/** The SageMaker Python SDK ignores the endpoint variables for telemetry and for finding its default bucket. */
async function writeSdkConfig(bucket: string): Promise<string> {
  const path = join(scratchFolder("sdk"), "config.yaml");
  const Modules = { TelemetryOptOut: true, Session: { DefaultS3Bucket: bucket } };
  await writeFile(path, JSON.stringify({ SchemaVersion: "1.0", SageMaker: { PythonSDK: { Modules } } }));
  return path;
}
