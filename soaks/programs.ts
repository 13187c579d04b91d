import { rm } from "node:fs/promises";
import { join } from "node:path";
import { conclude, cost, unless } from "./results.ts";
import { cli, drive, sweep, Workshop } from "./workshop.ts";

const MOST_MEGABYTES = 512;
const FINE = {
  verify: /PASS/,
  run: /1 of 1 jobs passed/,
  job: /result: steps 1 to 12/,
  trainer: /result: 12 iterations/,
};
const TOO_MUCH = { verify: /printed more than 64 MiB/ };

const HABITS: Record<string, Partial<typeof FINE>> = {
  flood: TOO_MUCH,
  "endless-line": TOO_MUCH,
  "invalid-utf8": {},
  nan: {},
  daemon: {},
  input: { verify: /EOFError/, run: /EOFError/, job: /EOFError/, trainer: /EOFError/ },
};

/** Gives each way of running a program one that misbehaves. The two floods are of 1 GB. */
export default async function programs(habits: string[]): Promise<void> {
  const workshop = await Workshop.open();
  for (const habit of habits.length > 0 ? habits : Object.keys(HABITS)) {
    workshop.write(
      "spotcheck.yml",
      `jobs: { one: { command: "python3 train.py --out {checkpoint_dir} --habit ${habit}" } }`,
    );
    const program = { habit };
    const commands = {
      verify: sweep(program),
      run: cli("run"),
      job: drive("job", { program }),
      trainer: drive("trainer", { program, storagePath: "runs" }),
    };
    for (const [way, expected] of Object.entries({ ...FINE, ...HABITS[habit] })) {
      const ran = await workshop.run(commands[way as keyof typeof FINE]);
      const left = await workshop.leftovers();
      const isLarge = !(ran.megabytes < MOST_MEGABYTES);
      conclude(
        `${habit} under ${way}: ${cost(ran)}`,
        unless(ran, expected),
        isLarge && "It took too much memory.",
        left.join(", "),
      );
      await rm(join(workshop.project, ".spotcheck"), { recursive: true, force: true });
    }
  }
}
