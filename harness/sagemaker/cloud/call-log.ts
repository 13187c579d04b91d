import type { IncomingMessage } from "node:http";
import { scopeOf } from "./signature.ts";

/** Marks the calls of jobs and of the platform, which on AWS would be made under the job's role and not the caller's. */
export const JOB_APP_ID = "spotcheck-job";

/** The IAM action that a caller's request needs, or nothing if it is a job's or needs none. */
export function iamActionOf({ headers, method = "", url = "" }: IncomingMessage): string | undefined {
  const service = scopeOf(headers.authorization)?.service;
  if (!service || service === "spotcheck" || headers["user-agent"]?.includes(JOB_APP_ID)) return undefined;
  if (service !== "s3")
    return headers["x-amz-target"] ? `${service}:${String(headers["x-amz-target"]).split(".")[1]}` : undefined;
  const [, bucket, key] = /^\/([^/?]*)\/?([^?]*)/.exec(url) ?? [];
  if (!bucket) return "s3:ListAllMyBuckets";
  if (/[?&]delete\b/.test(url)) return "s3:DeleteObject";
  if (!key) return { PUT: "s3:CreateBucket", DELETE: "s3:DeleteBucket" }[method] ?? "s3:ListBucket";
  if (method === "DELETE") return url.includes("uploadId=") ? "s3:AbortMultipartUpload" : "s3:DeleteObject";
  return method === "GET" || method === "HEAD" ? "s3:GetObject" : "s3:PutObject";
}
