import type { SweepOptions } from "../../model/verify-options.ts";
import { withoutAws } from "../../storage/s3-layer/environment.ts";

export function environmentOf({ env, sealed }: SweepOptions): NodeJS.ProcessEnv {
  // Idle threads sleep instead of spinning, which changes no number. Bars draw every step.
  const defaults = { OMP_WAIT_POLICY: "PASSIVE", KMP_BLOCKTIME: "0", TQDM_MININTERVAL: "0", TQDM_MINITERS: "1" };
  const all = {
    ...defaults,
    ...process.env,
    PYTHONUNBUFFERED: "1",
    WANDB_MODE: "offline",
    WANDB_ERROR_REPORTING: "false",
    ...env,
  };
  return sealed ? withoutAws(all) : all;
}

/** With no network, a proxy would only hide which host was wanted, and Hugging Face would retry before it used its cache. */
export function environmentOfRuns(options: SweepOptions): NodeJS.ProcessEnv {
  const all = environmentOf(options);
  if (options.network === "all") return all;
  const direct = Object.entries(all).filter(([name]) => !/^(https?|all|ftp|grpc)_proxy$/i.test(name));
  const offline = ["HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE"].map((name) => [name, options.env[name] ?? "1"]);
  return Object.fromEntries([...direct, ...offline]);
}
