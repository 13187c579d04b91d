import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { profilesIn } from "./upstream-settings.ts";

/** Clients refuse to send a request without keys. These open nothing. */
const KEYS = { aws_access_key_id: "SPOTCHECKPRIVATES3", aws_secret_access_key: "made-up-by-spotcheck" };

/** The settings of a profile that shape its requests, and that say neither who sends them nor where to. */
const KEPT =
  /^(region|output|retry_mode|max_attempts|.*_checksum_.*|s3\.(multipart_.*|max_.*|preferred_transfer_client))$/;

function sectionOf(title: string, settings: [string, string | undefined][]): string {
  const line = ([name, value]: [string, string | undefined]) => `${name.replace(/^s3\./, "  ")} = ${value}\n`;
  const ofS3 = settings.filter(([name]) => name.startsWith("s3."));
  const plain = settings.filter((setting) => !ofS3.includes(setting));
  return `[${title}]\n${plain.map(line).join("")}${ofS3.length > 0 ? "s3 =\n" : ""}${ofS3.map(line).join("")}`;
}

/**
 * Variables with which a run signs its requests without asking anyone: an instance's role, SSO and an assumed role all
 * need the network. A program may name a profile, so each of the user's gets a stand-in, in files under `folder`.
 */
export async function madeUpIdentity(env: NodeJS.ProcessEnv, folder: string): Promise<Record<string, string>> {
  const { profiles, chosen } = await profilesIn(env);
  const standIns = [...new Set([chosen, ...Object.keys(profiles)])].map((name) => ({
    config: sectionOf(
      name === "default" ? name : `profile ${name}`,
      Object.entries(profiles[name] ?? {}).filter(([setting]) => KEPT.test(setting)),
    ),
    credentials: sectionOf(name, Object.entries(KEYS)),
  }));
  for (const file of ["config", "credentials"] as const)
    await writeFile(join(folder, file), standIns.map((standIn) => standIn[file]).join(""));
  // A variable would overrule the region of every profile.
  const region = env.AWS_REGION || env.AWS_DEFAULT_REGION || (profiles[chosen]?.region ? undefined : "us-east-1");
  return {
    AWS_ACCESS_KEY_ID: KEYS.aws_access_key_id,
    AWS_SECRET_ACCESS_KEY: KEYS.aws_secret_access_key,
    AWS_CONFIG_FILE: join(folder, "config"),
    AWS_SHARED_CREDENTIALS_FILE: join(folder, "credentials"),
    AWS_EC2_METADATA_DISABLED: "true",
    // The SDKs refuse these together with an endpoint.
    AWS_USE_FIPS_ENDPOINT: "false",
    AWS_USE_DUALSTACK_ENDPOINT: "false",
    ...(region && { AWS_REGION: region, AWS_DEFAULT_REGION: env.AWS_DEFAULT_REGION || region }),
  };
}
