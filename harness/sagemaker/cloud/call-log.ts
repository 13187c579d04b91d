import type { IncomingHttpHeaders, IncomingMessage } from "node:http";
import { speaksQueryProtocol } from "./query-service.ts";
import { scopeOf } from "./signature.ts";

/** Marks the calls of jobs and of the platform, which on AWS would be made under the job's role and not the caller's. */
export const JOB_APP_ID = "spotcheck-job";

/** Counts the IAM actions that callers' requests would need on AWS. */
export class CallLog {
  readonly counts = new Map<string, number>();

  /** A request to S3 is noted without its body, which streams. */
  note(request: IncomingMessage, body?: Buffer): void {
    const service = scopeOf(request.headers.authorization)?.service;
    if (!service || service === "spotcheck" || request.headers["user-agent"]?.includes(JOB_APP_ID)) return;
    const actions = service === "s3" ? [s3ActionOf(request)] : actionsOf(service, request.headers, body);
    for (const action of actions) this.counts.set(action, (this.counts.get(action) ?? 0) + 1);
  }
}

function actionsOf(service: string, headers: IncomingHttpHeaders, body?: Buffer): string[] {
  const operation = speaksQueryProtocol(headers["content-type"])
    ? new URLSearchParams(String(body)).get("Action")
    : String(headers["x-amz-target"] ?? "").split(".")[1];
  // Anyone may ask who they are.
  if (!operation || operation === "GetCallerIdentity") return [];
  if (operation !== "CreateTrainingJob") return [`${service}:${operation}`];
  // AWS checks these as well, though no request names them.
  return [`${service}:${operation}`, "iam:PassRole", ...(hasTags(body) ? ["sagemaker:AddTags"] : [])];
}

function hasTags(body?: Buffer): boolean {
  try {
    return JSON.parse(String(body)).Tags.length > 0;
  } catch {
    return false;
  }
}

function s3ActionOf({ method = "", url = "" }: IncomingMessage): string {
  const [, bucket, key] = /^\/([^/?]*)\/?([^?]*)/.exec(url) ?? [];
  if (!bucket) return "s3:ListAllMyBuckets";
  if (/[?&]delete\b/.test(url)) return "s3:DeleteObject";
  if (!key) return { PUT: "s3:CreateBucket", DELETE: "s3:DeleteBucket" }[method] ?? "s3:ListBucket";
  if (method === "DELETE") return url.includes("uploadId=") ? "s3:AbortMultipartUpload" : "s3:DeleteObject";
  return method === "GET" || method === "HEAD" ? "s3:GetObject" : "s3:PutObject";
}
