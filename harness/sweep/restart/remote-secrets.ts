// A restart's secrets reach its job as a trainer's do, since DescribeTrainingJob shows a job's variables for good.
import { readFileSync } from "node:fs";
import { shippedFile } from "../../base/package-files.ts";
import { mask, secretsOfCommand } from "../../base/secrets.ts";
import { splitVariables } from "../../sagemaker/launcher/secret-variables.ts";
import { HANDOVER_VARIABLE, MASKED_VARIABLE, primeInHex } from "../../worker/handover.ts";

type Variables = Record<string, string>;

const RECEIVER = "spotcheck_python/spotcheck_handover.py";

/**
 * The lines of an entry point that fetch the secret variables, if there are any. The toolkit keeps a failure file that
 * it finds. Its own would put the program's last error, which may quote a secret, into the job's FailureReason.
 */
export const RECEIVE_SECRETS = `if [ -n "$${HANDOVER_VARIABLE}" ]; then
  spotcheck_exports=$(python3 ${RECEIVER} "$${HANDOVER_VARIABLE}" ${primeInHex()}) || exit
  eval "$spotcheck_exports"
  unset ${HANDOVER_VARIABLE} ${MASKED_VARIABLE}
  printf %s "The program failed. Its log says why" > "$SM_OUTPUT_DIR/failure"
fi
`;

/** Path in the code's archive to content. */
export const receiverFiles = () => ({ [RECEIVER]: readFileSync(shippedFile("worker/spotcheck_handover.py")) });

/** A command with a secret is handed over whole, since the secret may be quoted, or lie across two `pieces`. */
export function withoutSecrets(env: Variables, words: string[], pieces: Variables, known: readonly string[]) {
  const { open, secret } = splitVariables(env, known);
  const holdsSecret = secretsOfCommand(words).length > 0 || words.some((word) => mask(word, known) !== word);
  return holdsSecret ? { open, secret: { ...secret, ...pieces } } : { open: { ...open, ...pieces }, secret };
}
