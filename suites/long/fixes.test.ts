// @module-tag long

import { join } from "node:path";
import { describe, expect } from "spotcheck/vitest";
import { causesIn, fixture, linesIn, test } from "../../fixtures/causes/rounds.ts";
import { CHECKOUT } from "../../fixtures/checkout.ts";
import { toolPython } from "../../scripts/tools.ts";

const KILLS = { faults: "kill" };
const matching = (...patterns: RegExp[]) => patterns.map((pattern) => expect.stringMatching(pattern));

describe("lost state", () => {
  test("every loss is named in one sweep, and nothing harmless is", async ({ project }) => {
    const program = await project(fixture("causes/many_losses.py"));
    const { findings } = await program.sweep(KILLS);
    expect(causesIn(findings).sort()).toEqual(
      matching(
        /^Python's generator is never saved/,
        /^gain is loaded, and then overwritten by train\.py:40/,
        /^model\.head\.bias is never saved/,
        /^model\.level is never saved: state_dict leaves out a buffer/,
        /^optimizer is saved but not loaded: it is in last\.pt, under "opt"/,
        /^replay is never saved/,
        /^scheduler\S* is saved at another moment: train\.py:60 changes it after the save/,
      ),
    );
    expect(findings[0]?.lost?.offer).toBeUndefined();
    expect(findings[0]?.source.at(-1)).toMatchObject({ inLibrary: expect.stringMatching(/^torch\//) });
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep(KILLS)).toSurviveEveryCrash();
  });

  test("a save that only a signal causes gets the new entry too", async ({ project }) => {
    const program = await project(fixture("causes/two_saves.py"));
    const { findings } = await program.sweep(KILLS);
    expect(causesIn(findings)).toEqual(matching(/^speed is never saved/));
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep({ faults: "kill,signal" })).toSurviveEveryCrash();
  });

  test("a load that rounds, a mode, frozen parameters and an iterator are told apart", async ({ project }) => {
    const program = await project(fixture("causes/odd_loads.py"));
    const { findings } = await program.sweep(KILLS);
    expect(causesIn(findings).sort()).toEqual(
      matching(
        /^The mode of model is right at first, and then overwritten by train\.py:20/,
        /^The position of batches is not restored: train\.py:13 makes it anew/,
        /^Which parameters of model train is never saved/,
        /^optimizer is saved whole and loaded, and rounded to bfloat16 by train\.py:18/,
      ),
    );
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep(KILLS)).toSurviveEveryCrash();
  });

  test("moments on other parameters are traced to a set's order", async ({ project }) => {
    const program = await project(fixture("causes/set_of_heads.py"));
    const { findings } = await program.sweep(KILLS);
    expect(causesIn(findings)).toEqual(matching(/^optimizer is saved, and loaded into another place/));
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep(KILLS)).toSurviveEveryCrash();
  });

  test("ranks that share a generator are neither offered --allow nor excused by it", async ({ project }) => {
    const launcher = ["python", join(CHECKOUT, "fixtures/lost-state/fork_ranks.py")];
    const program = await project(fixture("lost-state/two_ranks.py"), launcher, "random");
    const { findings } = await program.sweep({ ...KILLS, allow: ["random"] });
    expect(causesIn(findings)).toEqual(matching(/^Rank 1 is given rank 0's state of PyTorch's generator/));
    expect(findings[0]?.lost?.offer).toBeUndefined();
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep(KILLS)).toSurviveEveryCrash();
  });

  test("--allow data does not pass a lost replay buffer", async ({ project }) => {
    const program = await project(fixture("causes/replay.py"));
    const { findings, notes } = await program.sweep({ ...KILLS, allow: ["data"] });
    expect(findings.flatMap(({ state }) => state)).toEqual([{ part: "other", keys: ["replay"] }]);
    expect(notes).toContain("--allow was set aside, since it would hide that replay is lost too.");
  });

  const LOADER_FAULTS: [string, RegExp, RegExp][] = [
    ["position", /^The position in loader is not restored/, /skip that many/],
    ["order", /^The epoch's order is never saved/, /Generator of its own/],
    ["workers", /^The state in the workers of loader is never saved/, /persistent_workers=False/],
  ];
  test.for(LOADER_FAULTS)("a DataLoader's %s is named", async ([fault, cause, advice], { project }) => {
    const { findings } = await (await project(fixture("causes/epochs.py"), ["python"], fault)).sweep(KILLS);
    expect(causesIn(findings)).toEqual(matching(cause));
    expect(linesIn(findings)[0]).toContain("enumerate(loader)");
    expect(findings[0]?.fix).toMatch(advice);
  });

  test("a DataLoader that follows all of that advice passes", async ({ project }) => {
    expect(await (await project(fixture("causes/epochs.py"), ["python"], "none")).sweep(KILLS)).toSurviveEveryCrash();
  });
});

describe("the printed fix makes it pass", () => {
  const UNFINISHED = /unfinished checkpoint|before it is whole/;
  test.for([
    { library: "XGBoost", script: "frameworks/xgboost_rounds.py", causes: [UNFINISHED], fix: "seed_per_iteration" },
    {
      library: "LightGBM",
      script: "frameworks/lightgbm_rounds.py",
      causes: [/counted again/, UNFINISHED],
      fix: "current_iteration",
    },
    {
      library: "Accelerate",
      script: "frameworks/accelerate_loop.py",
      causes: [/never saved/, UNFINISHED],
      fix: "register_for_checkpointing",
    },
    {
      library: "distributed checkpoints",
      script: "frameworks/distributed_checkpoint.py",
      causes: [/never saved/, UNFINISHED],
      fix: "set_optimizer_state_dict",
    },
    {
      library: "Trainer",
      script: "frameworks/hf_trainer.py",
      causes: [UNFINISHED],
      fix: "trainer_state.json",
      maxPoints: 8,
    },
    {
      library: "Trainer, for state of the program's own",
      script: "causes/trainer_weighting.py",
      causes: [/^weighting\.level is never saved/],
      fix: "TrainerCallback",
      faults: "kill",
    },
    {
      library: "Lightning",
      script: "causes/lightning_dropout.py",
      causes: [/^PyTorch's generator is never saved/],
      fix: "on_load_checkpoint",
      faults: "kill",
    },
    {
      library: "Keras",
      script: "frameworks/keras_backup.py",
      causes: [UNFINISHED],
      fix: "class Backup",
      isJax: true,
      maxPoints: 8,
    },
    {
      library: "Orbax",
      script: "causes/orbax_state.py",
      causes: [/^average.* not loaded/, /^key is never saved/],
      fix: '"key": key',
      isJax: true,
      faults: "kill",
    },
  ])("under $library", async ({ script, causes, fix, isJax, maxPoints, faults = "kill-in-save" }, { project }) => {
    const program = await project(fixture(script), [isJax ? await toolPython("jax") : "python"]);
    const options = { faults, env: { KERAS_BACKEND: "jax" } };
    const { findings } = await program.sweep({ ...options, maxPoints });
    expect(causesIn(findings)).toEqual(matching(...causes));
    expect(findings.map((finding) => finding.fix).join()).toContain(fix);
    expect(program.apply(findings)).toEqual([]);
    expect(await program.sweep(options)).toSurviveEveryCrash();
  });
});
