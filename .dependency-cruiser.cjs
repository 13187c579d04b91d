// A folder imports only from the rows above its own. docs/architecture.md says what each is for.
const HARNESS = ["base", "model", "history", "judge|hosts", "storage", "checkpoints|sagemaker", "sweep|trainer"];
const ADAPTERS = ["spec", "report", "api", "vitest|cli"];
const SAGEMAKER = ["contract", "aws|cloud", "launcher"];

const layers = (root, rows) =>
  rows.map((row, index) => ({
    name: "only-from-rows-above",
    from: { path: `^${root}/(${row})/` },
    to: { path: `^${root}/(${rows.slice(index).join("|")})/`, pathNot: `^${root}/$1/` },
  }));

const rules = [
  ...layers("harness", [...HARNESS, ...ADAPTERS]),
  ...layers("harness/sagemaker", SAGEMAKER),
  // What the worker imports is bundled with it, and travels into jobs.
  {
    name: "the-worker-travels-light",
    from: { path: "^harness/worker/" },
    to: { path: "^harness/(?!(worker|base|storage)/)" },
  },
  { name: "only-public-entries", from: { path: "^(suites|fixtures)/(?!unit/)" }, to: { path: "^harness/" } },
  { name: "no-circular", from: { path: "^harness/" }, to: { circular: true } },
];

module.exports = {
  forbidden: rules.map((rule) => ({ ...rule, severity: "error" })),
  options: { parser: "swc", exclude: "^harness/.*\\.test\\.ts$", doNotFollow: "node_modules|^dist/" },
};
