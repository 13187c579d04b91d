const SECRET_WORDS =
  /(^|_)(secret|password|passwd|passphrase|credentials?|apikey|(api|access|private|auth)_key)(_|$)|(^|_)token$/;
// A tokenizer's `pad_token` or `eos_token` is ordinary configuration.
const VOCABULARY_TOKENS = /(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|special|image|per)_token$/;
const OTHER_TOKENS = /(^|_)(next|prev|first|last|pred|predicted|target|top|placeholder|class|eot|audio|video)_token$/;

const PASSWORD = /(password|passwd|passphrase|_pwd|_pw)$/;
const LAST_WORD = /(^|_)(secret|credentials?|apikey|(auth|access|api)?token|pass)$|_pat$/;
const PASS_OVER_DATA = /(^|_)(forward|backward|first|second|last|single|multi|one|two|per|low|high|band|eval)_pass$/;
const KEY_TO_SOMETHING =
  /(^|_)(api|access|private|auth|secret|license|encryption|signing|master|account|subscription|app|aws|azure|wandb|openai|anthropic|hf|hub|comet|neptune|kaggle)_key$/;
const KEY_OF_SOMETHING = /(^|_)(sort|cache|metric|partition|primary|idempotency|object|s3|kms|public|gpg|run)_key$/;

const NUMBER = /^[-+]?(\d{1,16}(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?(%|[kmgbtx]|[mµun]?s|it)?([/:][\w.]{1,12}){0,2}\.?$/i;
const NO_VALUE = /^([-+]?(nan|inf|infinity)|none|null|undefined|true|false|n\/a|\*+|-*)$/i;
const PLACEHOLDER = /^(<[^<>]*>|\$?\{[^{}]*\}|\$[A-Z_][A-Z\d_]*|\$\(.*|\[[A-Z_]+\])$/;
const PATH = /^(~|\.\.?|\/[\w.@-]+)\/|^[\w./-]+\.(json|ya?ml|toml|ini|cfg|txt|pem|key|py|sh)$/;
// One in 64 of AWS's secret keys starts with a slash.
const BASE64 = /^(?=(?:[^A-Z]*[A-Z]){5})[A-Za-z\d+/=]{32,}$/;

function wordsOf(name: string): string {
  return name
    .replace(/([a-z0-9])([A-Z])/g, "$1_$2")
    .replace(/[-. ]/g, "_")
    .toLowerCase();
}

/** Decides which config values a trainer does not store. A name added here would break the restore of older runs. */
export function isSecretName(name: string): boolean {
  const words = wordsOf(name);
  return SECRET_WORDS.test(words) && !VOCABULARY_TOKENS.test(words);
}

/** Whether a name and its value make a secret. Only the name's end counts: `secret_loss` is a metric. */
export function isSecretPair(name: string, value: string): boolean {
  const words = wordsOf(name);
  if (/^_*no_/.test(words) || !couldBeSecret(value)) return false;
  if (PASSWORD.test(words)) return /^\d+$/.test(value) || !NUMBER.test(value);
  if (NUMBER.test(value)) return false;
  if (words.endsWith("_key")) return KEY_TO_SOMETHING.test(words) || (!KEY_OF_SOMETHING.test(words) && isRandom(value));
  return LAST_WORD.test(words) && ![VOCABULARY_TOKENS, OTHER_TOKENS, PASS_OVER_DATA].some((kind) => kind.test(words));
}

/** What only stands for a secret, or says where one is kept, is none. */
export function couldBeSecret(value: string): boolean {
  if (NO_VALUE.test(value) || PLACEHOLDER.test(value)) return false;
  return !PATH.test(value) || BASE64.test(value);
}

function isRandom(value: string): boolean {
  return /^[\w+/=-]+$/.test(value) && /[A-Za-z\d]{16}/.test(value) && /\d/.test(value) && !PATH.test(value);
}
