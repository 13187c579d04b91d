// How a sweep starts its runs, and what it keeps of each.
import { chmod, readdir } from "node:fs/promises";
import { join } from "node:path";
import { eventsOf, readHistory, type SweepReport, type VerifyOptions } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { test as base } from "../fixtures/user-project.ts";

/** `before` runs as it starts, and `after` at its end. */
const loop = ({ before = "", after = "" }) => `
import json, os, pathlib, sys
folder = pathlib.Path(os.environ.get("SAGEMAKER_BASE_DIR") and os.environ["SAGEMAKER_BASE_DIR"] + "/checkpoints" or sys.argv[1])
names, rates, start = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j"], {}, 0
order = names
${before}
rates = {name: 1.0 + index for index, name in enumerate(names)}
if (folder / "state").exists():
    start, listed = json.loads((folder / "state").read_text())
    rates = dict(zip(order, listed))
for step in range(start + 1, 8):
    rates = {name: rate * 0.9 for name, rate in rates.items()}
    print(f"step={step} loss={sum(rates[name] * 11 ** index for index, name in enumerate(names)):.3f}")
    if step % 3 == 0:
        (folder / "partial").write_text(json.dumps([step, [rates[name] for name in order]]))
        (folder / "partial").replace(folder / "state")
${after}
`;

const test = base.extend<{ sweep: (source: string, options?: Partial<VerifyOptions>) => Promise<SweepReport> }>({
  sweep: ({ verify, folder }, use) =>
    use(async (source, options) => {
      const cwd = await folder({ "train.py": source });
      return verify({ command: ["python", "train.py", "{checkpoint_dir}"], cwd, faults: "kill", ...options });
    }),
});

async function historiesOf({ evidence }: SweepReport, purpose = "") {
  const names = (await readdir(join(evidence, "histories"))).filter((name) => name.includes(purpose));
  return Promise.all(names.map((name) => readHistory(join(evidence, "histories", name))));
}

test("a restart has another hash seed than the run that it was cut from, unless the user fixes it", async ({
  sweep,
}) => {
  const savesInASetsOrder = loop({ before: "order = list(set(names))" });
  expect((await sweep(savesInASetsOrder)).verdict).toBe("fail");
  const report = await sweep(savesInASetsOrder, { env: { PYTHONHASHSEED: "7" } });
  expect(report.verdict).toBe("pass");
  expect(report.notes).toContain(
    "Not tried, since --faults leaves them out: kill-in-save, second-kill, signal, disk-full, damaged-save, rank-dies.",
  );
});

test.for([
  ["a program that opens neither runs beside others", []],
  ["a program that opens both runs alone", ["/dev/nvidia0", "/dev/nvidia1"]],
] as const)("with two GPUs, %s, is forked warm, and sees both", async ([, devices], { sweep, folder }) => {
  const tools = await folder({ "nvidia-smi": "#!/bin/sh\necho 'GPU 0: A'\necho 'GPU 1: A'" });
  await chmod(join(tools, "nvidia-smi"), 0o755);
  const before = `for device in ${JSON.stringify(devices)}:
    try: os.close(os.open(device, os.O_RDWR))
    except OSError: pass
print("sees", os.environ["CUDA_VISIBLE_DEVICES"], "warm" if "server.py" in open("/proc/self/cmdline").read() else "cold")`;
  const env = { PATH: `${tools}:${process.env.PATH}`, CUDA_VISIBLE_DEVICES: "0,1" };
  const report = await sweep(loop({ before }), { env, jobs: 2 });
  const seen = (await historiesOf(report, "restart")).map((history) => eventsOf(history, "output")[0]?.line);
  expect(new Set(seen)).toEqual(new Set(["sees 0,1 warm"]));
  expect(report.notes.some((note) => note.includes("every GPU"))).toBe(devices.length > 0);
});

test("under --sagemaker each run's model is recorded with its keys, and a restart begins with none", async ({
  sweep,
}) => {
  const before = 'model = pathlib.Path(os.environ["SM_MODEL_DIR"])\nassert not os.listdir(model)';
  const report = await sweep(
    loop({ before, after: '(model / "model.json").write_text(json.dumps({"w": rates["a"]}))' }),
    { sagemaker: true },
  );
  expect(report.verdict).toBe("pass");
  const path = expect.stringMatching(/^\/.*\/model\/model\.json$/);
  for (const history of await historiesOf(report))
    expect(eventsOf(history, "artifact")).toMatchObject([
      { path, isShipped: true, inState: false, written: true, values: [{ name: "w" }] },
    ]);
});

test("an --artifact that matches nothing stops a pass, though another matches", async ({ sweep }) => {
  const report = await sweep(loop({ after: '(folder / "final").write_text("done")' }), {
    artifacts: ["final", "model.bin"],
  });
  expect(report).toMatchObject({ verdict: "inconclusive", summary: expect.stringContaining("model.bin") });
});

test("saves past the limits are recorded without their keys, and in the same form by every run", async ({ sweep }) => {
  const report = await sweep(
    loop({
      // One file more in a restart, which would move the limit past another.
      before: 'if os.listdir(folder): (folder / "z-resumed").write_text("yes")',
      after: `for turn in "first", "second":
    for shard in range(260): (folder / f"shard-{shard:03}").write_text(json.dumps({turn: 0.5}))`,
    }),
    { maxPoints: 2 },
  );
  expect(report.findings).toEqual([]);
  const formsOf = async (purpose: string) => {
    const [history] = await historiesOf(report, purpose);
    const shards = (history ? eventsOf(history, "save-read") : []).filter(({ path }) => path.startsWith("shard"));
    const left = shards.filter(({ superseded }) => !superseded);
    const replaced = shards.filter(({ superseded }) => superseded);
    expect([left.length, replaced.length]).toEqual([260, 260]);
    expect(replaced.at(-1)?.values).toMatchObject([{ kind: "bytes" }]);
    expect(history && eventsOf(history, "files-kept")[0]?.paths.length).toBeGreaterThan(260);
    return left.filter(({ values }) => values[0]?.kind === "bytes").map(({ path, values }) => [path, values]);
  };
  const recorded = await formsOf("recorded");
  expect(recorded).toHaveLength(5);
  expect(await formsOf("restart")).toEqual(recorded);
});
