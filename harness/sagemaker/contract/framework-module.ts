import { mkdtemp, readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { undefinedIfMissing } from "../../base/errors.ts";
import { shippedFile } from "../../base/package-files.ts";
import { ModuleError, UserError } from "./failures.ts";
import { runScript, type ScriptContext } from "./script.ts";

/** What PyTorch images name as their module. The toolkit does its work itself, so it need not be installed. */
export const PYTORCH_MODULE = "sagemaker_pytorch_container.training:main";

export async function runFrameworkModule(target: string, context: ScriptContext): Promise<void> {
  const outcome = join(await mkdtemp(join(tmpdir(), "module-")), "raised.json");
  await runScript([context.python, shippedFile("sagemaker/contract/framework_module.py"), target, outcome], context);
  const raised = await readFile(outcome, "utf8").catch(undefinedIfMissing);
  if (!raised) return;
  const { byUser, message, trace, errno } = JSON.parse(raised);
  throw byUser ? new UserError(message) : new ModuleError(message, trace, errno);
}
