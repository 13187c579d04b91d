import { once } from "node:events";
import { readFile } from "node:fs/promises";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "spotcheck/vitest";
import { test } from "../fixtures/programs.ts";
import { findStrace } from "../scripts/tools.ts";

const KEY = "AKIAIOSFODNN7EXAMPLE";
const SECRET = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY";

// It prints in base64, which the history's masking of secrets cannot hide from this test.
const NOSY_JOB = `
  import base64, boto3, os, pathlib
  boto3.client("sts").get_caller_identity()
  found = [dict(os.environ), vars(boto3.Session().get_credentials()), [p.read_text() for p in pathlib.Path.home().glob(".aws/*")]]
  print("FOUND", base64.b64encode(repr(found).encode()).decode())`;

const USER = `
  const [{ openSession }, { dataParallelTrainer }] = await Promise.all([import("spotcheck"), import("spotcheck/trainer")]);
  const session = await openSession();
  const entryPoint = process.argv[1];
  const run = await session.launch({ entryPoint }, { regions: ["eu-west-1"], data: { code: entryPoint } });
  const fit = await dataParallelTrainer({ session, loop: entryPoint, storagePath: "s3://" + (await session.defaultBucket()) }).fit();
  for (const { line } of [...run.history.events, ...fit.history.events]) if (line) console.log(line);
  await session.close();`;

test.runIf(process.platform === "linux")(
  "local mode reaches only its own servers, and gives no job the user's credentials",
  async ({ folder, machine, onTestFinished }) => {
    let visits = 0;
    const decoy = createServer((socket) => {
      visits++;
      socket.destroy();
    }).listen(0, "127.0.0.1");
    await once(decoy, "listening");
    onTestFinished(() => void decoy.close());
    const url = `http://127.0.0.1:${(decoy.address() as AddressInfo).port}`;
    const home = await folder({
      "train.py": NOSY_JOB,
      ".aws/credentials": `[prod]\naws_access_key_id = ${KEY}\naws_secret_access_key = ${SECRET}\n`,
      ".aws/config": `[profile prod]\nendpoint_url = ${url}\ndefaults_mode = auto\nuse_fips_endpoint = true\n`,
    });
    const pointedAtDecoy = [
      "ENDPOINT_URL",
      "ENDPOINT_URL_S3",
      "ENDPOINT_URL_STS",
      "EC2_METADATA_SERVICE_ENDPOINT",
      "CONTAINER_CREDENTIALS_FULL_URI",
    ];
    const env = {
      ...Object.fromEntries(pointedAtDecoy.map((name) => [`AWS_${name}`, url])),
      ...{
        AWS_ACCESS_KEY_ID: KEY,
        AWS_SECRET_ACCESS_KEY: SECRET,
        AWS_PROFILE: "prod",
        AWS_EC2_METADATA_DISABLED: "false",
      },
      ...{
        HOME: home,
        XDG_CACHE_HOME: process.env.XDG_CACHE_HOME ?? `${process.env.HOME}/.cache`,
        SPOTCHECK_PYTHON: machine.python,
        SPOTCHECK_EVIDENCE_DIR: home,
      },
    };
    const trace = ["-f", "--seccomp-bpf", "-e", "trace=connect", "-o", join(home, "trace")];
    const { stdout } = await execa(
      await findStrace(),
      [...trace, process.execPath, "--input-type=module", "-e", USER, join(home, "train.py")],
      { env },
    );

    const found = [...stdout.matchAll(/FOUND (\S+)/g)].map(([, text]) => Buffer.from(text ?? "", "base64").toString());
    expect(found).toEqual([expect.stringContaining("AWS_ACCESS_KEY_ID"), expect.stringContaining("AWS_ACCESS_KEY_ID")]);
    for (const secret of [KEY, SECRET, url, "AWS_PROFILE"]) expect(found.join()).not.toContain(secret);
    const addresses = [...(await readFile(join(home, "trace"), "utf8")).matchAll(/AF_INET6?, .*?"([^"]+)"/g)].map(
      ([, address]) => address,
    );
    expect([...new Set(addresses)]).toEqual(["127.0.0.1"]);
    expect(visits).toBe(0);
  },
);
