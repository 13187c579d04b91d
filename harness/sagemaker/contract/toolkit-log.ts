import type { TrainingEnvironment } from "./training-environment.ts";

/** A message as the toolkit's logger prints it. */
export function logLine(level: "INFO" | "WARNING" | "ERROR", message: string): string {
  const time = new Date().toISOString().replace("T", " ").replace(".", ",").replace("Z", "");
  return `${time} sagemaker-training-toolkit ${level.padEnd(8)} ${message}`;
}

/** What the toolkit prints before it starts the script. */
export function banner({ variables }: TrainingEnvironment, command: string[], pythonPath = ""): string {
  const exported = Object.entries(variables).filter(([name]) => name.startsWith("SM_"));
  const parts = [
    "Invoking user script",
    "Training Env:",
    JSON.stringify(JSON.parse(withoutNonNumbers(variables.SM_TRAINING_ENV ?? "{}")), null, 4),
    "Environment variables:",
    [...exported, ["PYTHONPATH", pythonPath]].map(([name, value]) => `${name}=${value}`).join("\n"),
    "Invoking script with the following command:",
    command.join(" "),
  ];
  return logLine("INFO", `${parts.join("\n\n")}\n`);
}

/** Python's JSON has three words that JSON has not. */
const withoutNonNumbers = (json: string): string =>
  json.replace(/"(?:[^"\\]|\\.)*"|NaN|-?Infinity/g, (token) => (token.startsWith('"') ? token : `"${token}"`));
