import { join } from "node:path";
import type { Credentials } from "../s3-client.ts";

export type CredentialSource = () => Promise<Credentials & { sessionToken?: string; expiration?: Date }>;

function sharedFiles(env: NodeJS.ProcessEnv) {
  const pathOf = (given: string | undefined, name: string) => given || (env.HOME && join(env.HOME, ".aws", name));
  return {
    profile: env.AWS_PROFILE || env.AWS_DEFAULT_PROFILE || undefined,
    filepath: pathOf(env.AWS_SHARED_CREDENTIALS_FILE, "credentials") || undefined,
    configFilepath: pathOf(env.AWS_CONFIG_FILE, "config") || undefined,
  };
}

/** The user's profiles, the name of the one in use, and every section of the config file, as `services.NAME` and so on. */
export async function profilesIn(env: NodeJS.ProcessEnv) {
  const { loadSharedConfigFiles } = await import("@smithy/core/config");
  const files = sharedFiles(env);
  const { configFile, credentialsFile } = await loadSharedConfigFiles(files);
  const names = Object.keys({ ...configFile, ...credentialsFile }).filter(
    (name) => !/^(services|sso-session)\./.test(name),
  );
  // botocore takes a setting's name in any case.
  const settingsOf = (name: string) =>
    Object.entries({ ...configFile[name], ...credentialsFile[name] }).map(
      ([key, value]) => [key.toLowerCase(), value] as const,
    );
  const profiles = Object.fromEntries(names.map((name) => [name, Object.fromEntries(settingsOf(name))]));
  return { profiles, chosen: files.profile ?? "default", sections: configFile };
}

/** Where the program's S3 calls would have gone. The SDK would look in `process.env`, which may differ. */
export async function locationIn(env: NodeJS.ProcessEnv): Promise<{ region: string; endpoint?: string }> {
  const { profiles, chosen, sections } = await profilesIn(env);
  const profile = profiles[chosen] ?? {};
  const ignore = env.AWS_IGNORE_CONFIGURED_ENDPOINT_URLS ?? profile.ignore_configured_endpoint_urls;
  const unlessIgnored = (endpoint: string | undefined) => (ignore?.toLowerCase() === "true" ? undefined : endpoint);
  const endpoint =
    unlessIgnored(env.AWS_ENDPOINT_URL_S3 || env.AWS_ENDPOINT_URL) ||
    env.S3_ENDPOINT_URL ||
    env.FSSPEC_S3_ENDPOINT_URL ||
    unlessIgnored(sections[`services.${profile.services}`]?.["s3.endpoint_url"] || profile.endpoint_url);
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || profile.region || "us-east-1";
  return { region, endpoint: endpoint || undefined };
}

/** As in boto3, keys in the environment come before a profile. */
export async function credentialsIn(env: NodeJS.ProcessEnv): Promise<CredentialSource> {
  const { AWS_ACCESS_KEY_ID: accessKeyId, AWS_SECRET_ACCESS_KEY: secretAccessKey } = env;
  const sessionToken = env.AWS_SESSION_TOKEN || undefined;
  if (accessKeyId && secretAccessKey) return async () => ({ accessKeyId, secretAccessKey, sessionToken });
  const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
  return defaultProvider({
    ...sharedFiles(env),
    roleArn: env.AWS_ROLE_ARN,
    roleSessionName: env.AWS_ROLE_SESSION_NAME,
    webIdentityTokenFile: env.AWS_WEB_IDENTITY_TOKEN_FILE,
    clientConfig: {
      region: (await locationIn(env)).region,
      endpoint: env.AWS_ENDPOINT_URL_STS || env.AWS_ENDPOINT_URL || undefined,
    },
  });
}
