import { S3Client } from "@aws-sdk/client-s3";

export interface Credentials {
  accessKeyId: string;
  secretAccessKey: string;
}

/** Where AWS calls go. What is left out comes from the SDK's usual variables and files. */
export interface Connection {
  region?: string;
  endpoint?: string;
  credentials?: Credentials;
  profile?: string;
  /** Goes into the `User-Agent` header. */
  appId?: string;
}

/** The options for any SDK client on this connection. */
export function clientConfig({ region, endpoint, credentials, profile, appId }: Connection) {
  return {
    region,
    endpoint,
    credentials: credentials && { ...credentials },
    profile,
    userAgentAppId: appId,
    requestHandler: { connectionTimeout: 10_000, socketTimeout: 60_000 },
    // A user's AWS profile could otherwise reject this endpoint, or ask the metadata service for defaults.
    ...(endpoint && { defaultsMode: "standard" as const, useFipsEndpoint: false, useDualstackEndpoint: false }),
  };
}

export function s3Client(connection: Connection = {}): S3Client {
  const customEndpoint = connection.endpoint ?? process.env.AWS_ENDPOINT_URL_S3 ?? process.env.AWS_ENDPOINT_URL;
  return new S3Client({
    ...clientConfig(connection),
    forcePathStyle: Boolean(customEndpoint),
    followRegionRedirects: true,
    // The signature already covers a body's SHA-256.
    requestChecksumCalculation: "WHEN_REQUIRED",
    responseChecksumValidation: "WHEN_REQUIRED",
  });
}
