import { describe, expect } from "spotcheck/vitest";
import { failureOf, needsSandbox, seenIn, test } from "../fixtures/programs.ts";

const ALL_REDUCE = `
  import json, os, socket, sys
  if "OMPI_COMM_WORLD_RANK" in os.environ:
      from mpi4py import MPI
      total = MPI.COMM_WORLD.allreduce(MPI.COMM_WORLD.rank + 1)
  else:
      total = None
  sys.stdout.write("SAW " + json.dumps([socket.gethostname(), total, os.environ.get("EXTRA"), *sys.argv[1:]]) + "\\n")`;

const instanceGroups = [
  { name: "data", instanceType: "ml.c5.xlarge", instanceCount: 1 },
  { name: "dnn", instanceType: "ml.g5.12xlarge", instanceCount: 2 },
];

describe("MPI", () => {
  test("ranks run on their own hosts, with the custom options and untouched arguments", async ({
    program,
    machine,
    skip,
  }) => {
    needsSandbox(machine, skip);
    const distribution = { type: "mpi", processesPerHost: 2, customMpiOptions: "-x 'EXTRA=a b'" } as const;
    const job = await program(ALL_REDUCE, { instanceCount: 2, distribution, hyperparameters: { "run-name": "x; y" } });
    expect(seenIn(await job.fit())).toEqual(
      ["algo-1", "algo-1", "algo-2", "algo-2"].map((host) => [host, 10, "a b", "--run-name", "x; y"]),
    );
  });

  test("only the distribution's instance group runs under it", async ({ program, machine, skip }) => {
    needsSandbox(machine, skip);
    const job = await program(ALL_REDUCE, { instanceGroups, distribution: { type: "mpi", instanceGroups: ["dnn"] } });
    expect(seenIn(await job.fit())).toEqual([
      ["algo-1", null, null],
      ["algo-2", 3, null],
      ["algo-3", 3, null],
    ]);
  });

  test("a failing rank fails the job with its error", async ({ program }) => {
    const source =
      "from mpi4py import MPI\nif MPI.COMM_WORLD.rank == 1: raise ValueError('rank one')\nMPI.COMM_WORLD.barrier()";
    const run = await failureOf((await program(source, { instanceCount: 2, distribution: "pytorchddp" })).fit());
    expect(run.description.FailureReason).toMatch(/ValueError: rank one.*Command "mpirun /s);
  });

  describe("on plain-process hosts", () => {
    test.override({ settings: { hosts: "process" } });

    test("all ranks still meet", async ({ program }) => {
      const job = await program(ALL_REDUCE, { instanceCount: 2, distribution: "mpi" });
      expect(seenIn(await job.fit()).map(([, total]) => total)).toEqual([3, 3]);
    });
  });
});

describe("torchrun", () => {
  test("each instance group meets by itself, on a port of its own", async ({ program }) => {
    const job = await program(
      `import json, os, sys; print("SAW", json.dumps([*(os.environ[n] for n in ("SM_CURRENT_HOST", "RANK", "WORLD_SIZE", "MASTER_PORT")), *sys.argv[1:]]))`,
      { instanceGroups, distribution: "torch_distributed", hyperparameters: { log: "all" } },
    );
    const [alone, leader, worker] = seenIn(await job.fit());
    expect(alone).toEqual(["algo-1", "0", "1", expect.any(String), "--log", "all"]);
    expect(leader).toEqual(["algo-2", "0", "2", worker[3], "--log", "all"]);
    expect(worker.slice(0, 3)).toEqual(["algo-3", "1", "2"]);
    expect(alone[3]).not.toBe(leader[3]);
  });

  test("refuses a shell script", async ({ program }) => {
    const run = await failureOf((await program({ "run.sh": "true" }, { distribution: "torch_distributed" })).fit());
    expect(run.description.FailureReason).toContain("torch_distributed needs a .py entry point");
  });
});
