import { compiledScript } from "../../base/package-files.ts";

/** The command that a host runs in place of an image's `train`. */
export const TOOLKIT_COMMAND = [process.execPath, compiledScript("sagemaker/contract/toolkit-main.js")];
