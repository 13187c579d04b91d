import { devNull } from "node:os";

const GIVES_ACCESS =
  /^(AWS_(ACCESS_KEY(_ID)?|SECRET_(ACCESS_)?KEY|(SESSION_|SECURITY_)?TOKEN|BEARER_TOKEN_.*|CREDENTIAL_.*|ACCOUNT_ID|(DEFAULT_)?PROFILE|ROLE_.*|WEB_IDENTITY_.*|CONTAINER_.*)|FSSPEC_S3(_(KEY|SECRET|TOKEN|PROFILE))?)$/;

/** Each is the one that some client reads. docs/private-s3.md says which. */
const ENDPOINT_VARIABLES = [
  "AWS_ENDPOINT_URL_S3",
  "AWS_ENDPOINT_URL",
  "AWS_ENDPOINT",
  "AWS_S3_ENDPOINT_URL",
  "S3_ENDPOINT_URL",
  "S3_ENDPOINT",
  "FSSPEC_S3_ENDPOINT_URL",
  "MLFLOW_S3_ENDPOINT_URL",
  // For spotcheck_private_s3.py.
  "SPOTCHECK_PRIVATE_S3",
];

/** An environment from which no AWS client finds credentials. */
export function withoutAws(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return {
    ...Object.fromEntries(Object.entries(env).filter(([name]) => !GIVES_ACCESS.test(name))),
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_CONFIG_FILE: devNull,
    BOTO_CONFIG: devNull,
    AWS_EC2_METADATA_DISABLED: "true",
  };
}

function withLoopback(exempt = ""): string {
  // Most clients honour the star only when it stands alone.
  if (exempt.trim() === "*") return exempt;
  return [...new Set([...exempt.split(","), "127.0.0.1"])].filter(Boolean).join(",");
}

/** What to add to a run's environment, so that its S3 clients use the layer. */
export function layerVariables(endpoint: string, env: NodeJS.ProcessEnv): Record<string, string> {
  return {
    ...Object.fromEntries(ENDPOINT_VARIABLES.map((name) => [name, endpoint])),
    AWS_IGNORE_CONFIGURED_ENDPOINT_URLS: "false",
    // Rust's object_store, under Polars and others, refuses plain HTTP without it.
    AWS_ALLOW_HTTP: "true",
    no_proxy: withLoopback(env.no_proxy ?? env.NO_PROXY),
    NO_PROXY: withLoopback(env.NO_PROXY ?? env.no_proxy),
  };
}
