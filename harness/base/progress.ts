import { mask, secretsIn } from "./secrets.ts";

export type Progress = (message: string) => void;

export const printProgress: Progress = (message) =>
  void process.stderr.write(`spotcheck: ${mask(message, secretsIn(process.env))}\n`);
