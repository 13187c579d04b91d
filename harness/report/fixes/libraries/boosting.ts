// XGBoost and LightGBM write a model under its final name, and take their number of rounds as that many more.
import type { Cause } from "../../../sweep/diagnose/cause.ts";
import type { Scene } from "../../../sweep/diagnose/scene.ts";
import { addAfter, addBefore, change, type Edit, moduleIn, say } from "../edits.ts";
import { callOf, isUnfinished, type Recipes } from "./recipes.ts";

function trainOf(scene: Scene) {
  const { statement, call } = callOf(scene, /\.train$/) ?? {};
  const argument = (index: number, name: string) =>
    call?.arguments.find(({ keyword }) => keyword === name) ?? call?.arguments.filter(({ keyword }) => !keyword)[index];
  return statement && { statement, argument };
}

function subtractRoundsDone({ is }: Cause, scene: Scene, keyword: string, count: string): Edit[] | undefined {
  if (is !== "full count again") return undefined;
  const train = trainOf(scene);
  const [rounds, model] = [train?.argument(2, "num_boost_round"), train?.argument(99, keyword)];
  const isBooster =
    model &&
    scene.restarts.some(({ statements }) =>
      statements.some(({ target, text }) => target === model.text && text.includes("Booster(")),
    );
  const set = scene.restarts
    .flatMap(({ statements }) => statements)
    .findLast(({ target, scope }) => target === rounds?.text && scope === train?.statement.scope);
  const done = `${model?.text}.${count}() if ${model?.text} else 0`;
  const made = scene.restarts.flatMap(({ statements }) => statements).find(({ target }) => target === model?.text);
  return isBooster && set && made && made.line < set.line
    ? [addAfter(set, `${rounds?.text} -= ${done}`)]
    : say(
        `num_boost_round counts further rounds. Subtract the loaded booster's ${count}() from it, and skip the call if none are left.`,
      );
}

export const xgboost: Recipes = {
  saves: /^xgboost\./,

  forCause(cause, { scene }) {
    const { statement, call } = callOf(scene, /TrainingCheckPoint$/) ?? {};
    const changed =
      isUnfinished(cause) && statement && call && change(statement, `${call.function}(`, "RenamedCheckPoint(");
    if (!changed) return subtractRoundsDone(cause, scene, "xgb_model", "num_boosted_rounds");
    const [os, own] = [moduleIn(scene, statement.file, "os"), moduleIn(scene, statement.file, "xgboost")];
    const callback = `class RenamedCheckPoint(${own.name}.callback.TrainingCallback):
    def __init__(self, directory, name="model", interval=100):
        self.directory, self.name, self.interval = directory, name, interval

    def after_iteration(self, model, epoch, evals_log):
        if model.num_boosted_rounds() % self.interval == 0:
            model.save_model(f"{self.directory}/.partial.ubj")
            ${os.name}.replace(f"{self.directory}/.partial.ubj", f"{self.directory}/{self.name}_{model.num_boosted_rounds() - 1}.ubj")`;
    return [...os.edits, ...own.edits, addBefore(statement, callback), ...changed];
  },

  /** A saved model has no random state. */
  otherwise({ problem }, { scene }) {
    const train = trainOf(scene);
    const source = scene.savers.flatMap(({ statements }) => statements.map(({ text }) => text)).join("\n");
    const params = train?.argument(0, "params");
    const mayBeSampling = /subsample|colsample_by/.test(source) && !/seed_per_iteration\W+True/.test(source);
    if (problem.kind !== "diverged" || !train || !params || !mayBeSampling) return undefined;
    const from = train.statement.text.includes(`(${params.text},`) ? `(${params.text},` : params.text;
    return change(train.statement, from, from.replace(params.text, `{**${params.text}, "seed_per_iteration": True}`));
  },
};

export const lightgbm: Recipes = {
  saves: /^lightgbm\./,
  forCause: (cause, { scene }) => subtractRoundsDone(cause, scene, "init_model", "current_iteration"),
};
