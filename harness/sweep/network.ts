// Runs have no network. This tells when that may be why one went wrong, and what to do about it.
import { listed } from "../base/wording.ts";
import type { Trace } from "../history/trace.ts";
import type { Problem } from "../judge/problem.ts";
import type { SweepOptions } from "../model/verify-options.ts";

export interface NetworkNeed {
  hosts: string[];
  /** One of them is S3, which a client reached for without heeding the run's endpoint. */
  isS3: boolean;
}

const AWS_S3 = /(^|\.)s3([.-][\w.-]+)?\.amazonaws\.com(\.cn)?$/;
/** Runs are told that Hugging Face is offline, so its libraries give up without trying. */
const HUB_IS_OFFLINE =
  /HF_(HUB|DATASETS)_OFFLINE|OfflineModeIsEnabled|offline mode|LocalEntryNotFoundError|outgoing traffic has been disabled/i;
const NETWORK_ERROR =
  /connect|resol(ve|ution)|unreachable|network|socket|service not known|getaddrinfo|urlopen|timed? ?out/i;

/** What a run that failed was kept from. Those that its output names come first. */
export function hostsWanted(unreached: readonly string[], output: readonly string[]): string[] {
  const text = output.join("\n");
  const isNamed = (host: string) => Number(text.includes(host.replace(/:\d+$/, "")));
  const hub = HUB_IS_OFFLINE.test(text) ? ["huggingface.co"] : [];
  return [...new Set([...hub, ...unreached.toSorted((a, b) => isNamed(b) - isNamed(a))])];
}

/**
 * What a restart was kept from, if that could be all that is wrong with it. It is not so for a host that undisturbed
 * runs do without, or for a crash that is of another kind, as when an error tracker tries to report it.
 */
export function hostsThatMayExplain(problem: Problem, restart: Trace, doneWithout: readonly string[]): string[] {
  const { unreached = [], exception, tail } = restart;
  const fresh = unreached.filter((host) => !doneWithout.includes(host));
  if (problem.kind !== "restart-failed") return fresh;
  const error = exception ? [exception] : tail.slice(-3);
  return hostsWanted(NETWORK_ERROR.test(error.join("\n")) ? unreached : [], error);
}

export function needOf(hosts: string[], { env }: Pick<SweepOptions, "env">): NetworkNeed {
  const endpoints = Object.entries({ ...process.env, ...env }).flatMap(([name, value = ""]) =>
    /(S3|AWS)_.*ENDPOINT/.test(name) && URL.canParse(value) ? new URL(value) : [],
  );
  const isEndpoint = (host: string) =>
    endpoints.some((url) => [url.hostname, url.host, url.host.replace("localhost", "127.0.0.1")].includes(host));
  return { hosts, isS3: hosts.some((host) => AWS_S3.test(host) || isEndpoint(host)) };
}

export function adviceOn({ hosts, isS3 }: NetworkNeed): string {
  const remedy = isS3
    ? "Its S3 client does not use the run's private S3: give it the value of $AWS_ENDPOINT_URL_S3 as its endpoint, with path-style addresses. Under --network all it would write to your real bucket."
    : "If it needs that, fill its cache first by running it once by itself, or pass --network all, under which every run reaches the real servers.";
  return `The program tried to reach ${listed(hosts)}, and a sweep's runs have no network. ${remedy}`;
}
