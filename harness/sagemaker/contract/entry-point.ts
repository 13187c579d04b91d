import { UserError } from "./failures.ts";
import { runScript, type ScriptContext } from "./script.ts";
import { type EntryKind, entryCommand } from "./submitted-code.ts";
import { banner } from "./toolkit-log.ts";
import type { TrainingEnvironment } from "./training-environment.ts";

/** Runs the program under MPI, under torchrun or plainly, as the job's flags and this host's group decide. */
export async function runEntryPoint(
  program: string,
  kind: EntryKind,
  environment: TrainingEnvironment,
  given: ScriptContext,
): Promise<void> {
  const { args, distributes, setting, peers, host, networkInterface } = environment;
  const perHost = Number(setting("sagemaker_mpi_num_of_processes_per_host") ?? (environment.gpus || 1));
  // Jobs on one machine share its network, so each is given a port in place of the toolkit's fixed one.
  const port = given.env.SPOTCHECK_RENDEZVOUS_PORT ?? "7777";
  const address = given.env.SAGEMAKER_BASE_DIR ? "127.0.0.1" : environment.leader;
  const rendezvous = {
    MASTER_ADDR: address,
    MASTER_PORT: port,
    NCCL_SOCKET_IFNAME: networkInterface,
    GLOO_SOCKET_IFNAME: networkInterface,
  };
  const context = { ...given, env: { NCCL_IB_DISABLE: "1", NCCL_DEBUG: "WARN", ...rendezvous, ...given.env } };
  const { python, cwd } = context;
  const announced = (command: string[]) => {
    console.log(banner(environment, command, given.env.PYTHONPATH));
    return command;
  };

  const runner = ["mpi", "pytorch_ddp", "torch_distributed", "distributed_dataparallel"].find(distributes);
  if (runner === undefined)
    return runScript(announced([...(await entryCommand(program, kind, cwd, [python])), ...args]), context);

  if (runner === "torch_distributed") {
    if (kind !== "script") throw new UserError("torch_distributed needs a .py entry point, and no setup.py beside it.");
    const torchrun = [
      python,
      "-m",
      "torch.distributed.run",
      "--nnodes",
      String(peers.length),
      "--nproc_per_node",
      String(perHost),
    ];
    const place = ["--master_addr", address, "--master_port", port, "--node_rank", String(peers.indexOf(host))];
    // Without "--", torchrun takes a script's `--lr` or `--log` for an abbreviation of an option of its own.
    return runScript(announced([...torchrun, ...place, "--", program, ...args]), context);
  }

  const { runUnderMpi } = await import("./mpi.ts");
  const command = [...(await entryCommand(program, kind, cwd, [python, "-m", "mpi4py"])), ...args];
  const customOptions =
    setting(`sagemaker_${runner === "mpi" ? "mpi" : "distributed_dataparallel"}_custom_mpi_options`) ?? "";
  return runUnderMpi(announced(command), environment, context, {
    cluster: given.env.SPOTCHECK_CLUSTER_DIR ?? "",
    perHost,
    customOptions,
  });
}
