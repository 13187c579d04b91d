import { partitionOf } from "../../model/regions.ts";
import { profilesIn } from "./upstream-settings.ts";

/** The services whose hosts do not begin with the name that they sign with. Some share one, and differ by path. */
const IRREGULAR_HOSTS: [call: RegExp, host: string][] = [
  [/^sagemaker \/endpoints\//, "runtime.sagemaker"],
  [/^sagemaker \/(FeatureGroup\/|Batch\w+Record)/, "featurestore-runtime.sagemaker"],
  [/^sagemaker \/Batch\w+Metrics/, "metrics.sagemaker"],
  [/^sagemaker /, "api.sagemaker"],
  [/^bedrock \/model\//, "bedrock-runtime"],
  [/^ecr /, "api.ecr"],
  [/^ses /, "email"],
];

/** Where AWS answers a call that was signed for this service and region. */
export function awsEndpointOf(service: string, region: string, path: string): string {
  const { name, suffix } = partitionOf(region);
  if (service === "iam" && name === "aws") return `https://iam.${suffix}`;
  const host = IRREGULAR_HOSTS.find(([call]) => call.test(`${service} ${path}`))?.[1] ?? service;
  return `https://${host}.${region}.${suffix}`;
}

export interface ServiceEndpoints {
  /** The one endpoint that the user named for all services, if any. */
  shared?: string;
  /** These lead single services past the layer, to where they would go if it had not taken `AWS_ENDPOINT_URL`. */
  variables: Record<string, string>;
}

export async function serviceEndpointsIn(env: NodeJS.ProcessEnv): Promise<ServiceEndpoints> {
  if (env.AWS_ENDPOINT_URL) return { shared: env.AWS_ENDPOINT_URL, variables: {} };
  const { profiles, chosen, sections } = await profilesIn(env);
  const profile = profiles[chosen] ?? {};
  const shared = profile.endpoint_url;
  const endpoints = new Map<string, string>();
  // SSO's calls are unsigned, so the layer could not tell whose they are.
  const ssoRegion = [profile, sections[`sso-session.${profile.sso_session}`], ...Object.values(sections)]
    .map((section) => section?.sso_region)
    .find(Boolean);
  if (ssoRegion) {
    endpoints.set("sso", shared ?? awsEndpointOf("portal.sso", ssoRegion, "/"));
    endpoints.set("sso_oidc", shared ?? awsEndpointOf("oidc", ssoRegion, "/"));
  }
  for (const [setting, url] of Object.entries(sections[`services.${profile.services}`] ?? {})) {
    const [service = "", name] = setting.split(".");
    if (url && name === "endpoint_url" && service !== "s3") endpoints.set(service, url);
  }
  const named = [...endpoints].map(([service, url]) => [`AWS_ENDPOINT_URL_${service.toUpperCase()}`, url] as const);
  return { shared, variables: Object.fromEntries(named.filter(([name]) => !env[name])) };
}
