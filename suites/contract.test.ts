import { execaSync } from "execa";
import { eventsOf } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { failureOf, needsSandbox, seenIn, test } from "../fixtures/programs.ts";

const SHOW_ARGUMENTS = `import json, sys; print("SAW", json.dumps(sys.argv[1:]))`;
const OFFLINE_PIP = { PIP_NO_INDEX: "1", PIP_NO_BUILD_ISOLATION: "0" };
const exitCodeOf = (reason = "") => Number(/exit code: (\d+)$/.exec(reason)?.[1]);

describe("what a script sees", () => {
  test("a sandbox has a real /opt/ml, its own name, and no way to change this machine", async ({
    program,
    machine,
    skip,
  }) => {
    needsSandbox(machine, skip);
    const job = await program(
      `
      import json, os, socket, sys
      config = json.load(open("/opt/ml/input/config/resourceconfig.json"))
      addresses = [socket.gethostbyname(host) for host in config["hosts"]]
      print("SAW", json.dumps([socket.gethostname(), config["current_host"], os.getcwd(), len(addresses), os.access(sys.prefix, os.W_OK)]))`,
      { instanceCount: 2 },
    );
    expect(seenIn(await job.fit())).toEqual([
      ["algo-1", "algo-1", "/opt/ml/code", 2, false],
      ["algo-2", "algo-2", "/opt/ml/code", 2, false],
    ]);
  });

  test("no shell reads the arguments", async ({ program }) => {
    const hyperparameters = { a: "two words; $(false) 'x'", empty: "", lr: 0.00001, on: true };
    const expected = ["-a", "two words; $(false) 'x'", "--empty", "", "--lr", "1e-05", "--on", "True"];
    const shell = {
      "run.sh": 'exec python show.py "$@"',
      "show.py": SHOW_ARGUMENTS,
      "requirements.txt": "ignored-for-shell-scripts",
    };
    const executable = { launch: `#!/usr/bin/env python\n${SHOW_ARGUMENTS}` };

    for (const files of [SHOW_ARGUMENTS, shell, executable]) {
      expect(seenIn(await (await program(files, { hyperparameters })).fit())).toEqual([expected]);
    }
  });

  test("SAGEMAKER_PROGRAM beats the hyperparameter", async ({ program }) => {
    const job = await program(
      { "a.py": "print('SAW 1')", "b.py": "print('SAW 2')" },
      { environment: { SAGEMAKER_PROGRAM: "b.py" } },
    );
    expect(seenIn(await job.fit())).toEqual([2]);
  });

  describe("on plain-process hosts", () => {
    test.override({ settings: { hosts: "process" } });

    test("the tree is relocated, and so are the paths in hyperparameters", async ({ program, stored }) => {
      const job = await program(
        `
        import json, os, sys
        open(sys.argv[2] + "/state", "w").write("saved")
        print("SAW", json.dumps(os.environ["SM_MODEL_DIR"] == os.environ["SAGEMAKER_BASE_DIR"] + "/model"))`,
        { spot: true, hyperparameters: { out: "/opt/ml/checkpoints" } },
      );
      const run = await job.fit();
      expect(seenIn(run)).toEqual([true]);
      expect(await stored(run.description.CheckpointConfig?.S3Uri ?? "")).toEqual({ state: "saved" });
    });
  });
});

describe("installing the code", () => {
  const setup = (name: string) =>
    `from setuptools import setup; setup(name="${name}", version="1", py_modules=["${name}"])`;

  test("requirements are installed beside the user's environment, not into it", async ({ program, machine }) => {
    const files = {
      "train.py": "import numpy, needed; print('SAW', needed.answer)",
      "requirements.txt": "numpy\n./vendor",
      "vendor/setup.py": setup("needed"),
      "vendor/needed.py": "answer = 42",
    };
    expect(seenIn(await (await program(files, { environment: OFFLINE_PIP })).fit())).toEqual([42]);
    expect(() => execaSync(machine.python, ["-c", "import needed"])).toThrow("No module named 'needed'");
  });

  test("a package is installed and run as a module", async ({ program }) => {
    const files = {
      "train.py": "import importlib.metadata as m; print('SAW', m.version(__spec__.name))",
      "setup.py": setup("train"),
    };
    expect(seenIn(await (await program(files, { environment: OFFLINE_PIP })).fit())).toEqual([1]);
  });

  test.for([
    ["requirements.txt", "./missing", "InstallRequirementsError"],
    ["setup.py", "raise SystemExit(1)", "InstallModuleError"],
  ] as const)("a broken %s fails under its own heading", async ([name, text, heading], { program }) => {
    const job = await program({ "train.py": "", [name]: text }, { environment: OFFLINE_PIP });
    expect((await failureOf(job.fit())).description.FailureReason).toMatch(`AlgorithmError: ${heading}:\nExitCode 1`);
  });
});

describe("failures", () => {
  test.for([
    [
      "raise ValueError('bad shard 7')",
      /ExitCode 1\nErrorMessage ".*ValueError: bad shard 7"\nCommand ".*python\S* train.py"/s,
    ],
    ["raise SystemExit(3)", /ExitCode 3\nErrorMessage ""\nCommand/],
    ["import os; os.kill(os.getpid(), 9)", /ExitCode -9\n/],
    ["raise SystemExit(137)", /ExtraInfo ".*memory/],
    ["raise RuntimeError('in torch_xla/core.py')", /ExtraInfo "SMTrainingCompiler Error/],
  ] as const)("%s is the user's error, and exits 1", async ([source, details], { program }) => {
    const reason = (await failureOf((await program(source)).fit())).description.FailureReason;
    expect(reason).toMatch(/^AlgorithmError: ExecuteUserScriptError:\n/);
    expect(reason).toMatch(details);
    expect(exitCodeOf(reason)).toBe(1);
  });

  test("an image without the PyTorch module captures no error text", async ({ program }) => {
    const run = await failureOf((await program("raise ValueError('x')", { image: "example-training:latest" })).fit());
    expect(run.description.FailureReason).toContain('ErrorMessage ""');
  });

  test("the script's own failure file is kept, and the reason is cut at 1024 characters", async ({ program }) => {
    const job = await program(
      `import os; open(os.environ["SM_OUTPUT_DIR"] + "/failure", "w").write("mine " * 500); exit(1)`,
    );
    expect((await failureOf(job.fit())).description.FailureReason).toBe(
      `AlgorithmError: ${"mine ".repeat(500)}`.slice(0, 1024),
    );
  });

  test("an entry point outside the code is refused", async ({ program }) => {
    const job = await program("", { environment: { SAGEMAKER_PROGRAM: "../input/x.py" } });
    expect((await failureOf(job.fit())).description.FailureReason).toContain("is not a path inside the submitted code");
  });

  test("code that cannot be fetched is a framework error", async ({ estimator, upload, folder }) => {
    const data = await upload(await folder({ "plain.txt": "not an archive" }));
    for (const [archive, cause] of [
      ["missing.tar.gz", "does not exist"],
      ["plain.txt", "Cannot unpack"],
    ]) {
      const run = await failureOf(estimator({ entryPoint: "train.py", sourceDir: `${data}/${archive}` }).fit());
      expect(run.description.FailureReason).toMatch(new RegExp(`^AlgorithmError: Framework Error: \n.*${cause}`));
    }
  });
});

describe("a framework module", () => {
  const environment = { SAGEMAKER_TRAINING_MODULE: "framework:main" };
  const moduleThat = (body: string) => ({
    "train.py": "print('SAW 0')",
    "framework.py": `import os\ndef main():\n    ${body}`,
    "torch_xla/core.py": "def compile(): raise OSError(5, 'cannot lower')",
    "sagemaker_training/errors.py": "class ClientError(Exception): pass",
  });

  test("takes over the run, even from MPI", async ({ program }) => {
    const job = await program(moduleThat("print('SAW', os.environ['SM_HPS'])"), {
      environment,
      hyperparameters: { n: 1 },
      distribution: "mpi",
    });
    expect(seenIn(await job.fit())).toEqual([{ n: 1 }]);
  });

  test.for([
    ["raise OSError(28, 'disk full')", "Framework Error: \nTraceback", 28],
    ["raise OSError('errno is None')", "Framework Error: \nTraceback", 1],
    ["raise OSError(0, 'zero')", "Framework Error: \nTraceback", 1],
    ["raise OSError(256, 'wraps to zero')", "Framework Error: \nTraceback", 1],
    ["import torch_xla.core as xla; xla.compile()", "SMTrainingCompiler Error: \nTraceback", 5],
    ["from sagemaker_training.errors import ClientError; raise ClientError('your fault')", "your fault, exit", 1],
  ] as const)("that does `%s` fails with its heading and code", async ([body, heading, code], { program }) => {
    const run = await failureOf((await program(moduleThat(body), { environment })).fit());
    expect(run.description.FailureReason).toContain(`AlgorithmError: ${heading}`);
    expect(eventsOf(run.history, "host-exited")).toMatchObject([{ code }]);
  });
});

describe("intermediate output", () => {
  const write = `import os, time; open(os.environ["SM_OUTPUT_INTERMEDIATE_DIR"] + "/note", "w").write("hello")`;

  test.for(["exit(0)", "exit(1)"])("is all in S3 after %s", async (ending, { program, upload, folder, stored }) => {
    const output = await upload(await folder({ marker: "" }));
    const fitting = (await program(`${write}; ${ending}`, { hyperparameters: { sagemaker_s3_output: output } })).fit();
    const run = await (ending === "exit(0)" ? fitting : failureOf(fitting));
    expect(await stored(`${output}/${run.name}/output/intermediate`)).toEqual({ note: "hello" });
  });

  test("arrives while the job runs, at the endpoint that S3_ENDPOINT_URL names", async ({
    program,
    upload,
    folder,
    stored,
    session,
  }) => {
    const output = await upload(await folder({ marker: "" }));
    const { hostname, port } = (await session.clients.s3.config.endpoint?.()) ?? {};
    const environment = {
      S3_ENDPOINT_URL: `http://${hostname}:${port}`,
      AWS_ENDPOINT_URL_S3: "not a URL",
      AWS_REGION: "eu-west-1",
    };
    const job = await program(`${write}; time.sleep(600)`, {
      environment,
      hyperparameters: { sagemaker_s3_output: output },
      request: { TrainingJobName: "live" },
    });
    job.fit().catch(() => {});
    await expect.poll(() => stored(`${output}/live/output/intermediate`)).toEqual({ note: "hello" });
  });
});
