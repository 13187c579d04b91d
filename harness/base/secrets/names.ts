// The rule for names. `sources.ts` applies it to data and commands, `in-text.ts` to output, and `written.ts` to files.

const SERVICE =
  "api|access|private|auth|secret|license|encryption|signing|master|account|subscription|app|aws|azure|wandb|openai|anthropic|hf|hub|huggingface|github|gitlab|slack|comet|neptune|kaggle";
const PASSWORD = /(password|passwd|passphrase|_pwd|_pw)$/;
/** These mean nothing else. */
const SURE = new RegExp(`${PASSWORD.source}|(^|_)(secret|(${SERVICE})_?(key|token)|(refresh|bearer|bot)_token)$`);
const COLLECTION = /(^|_)(secrets|credentials?|creds|passwords|(api|access|private|secret)_?(keys|tokens))$/;
/** A program may use these for other things. */
const LIKELY = /(^|_)(token|pass|auth|authorization|cookie)$|_pat$/;
const WITHIN = /(^|_)(secret|password|passwd|passphrase|credentials?|apikey|(api|access|private|auth)_key)_/;
const ABOUT_SOMETHING =
  /(^|_)(name|file|path|dir|env|var|type|mode|provider|source|header|arn|url|uri|bucket|region|loss|(?<!access_key_)id|sha|hash|digest|commit|revision|model)$/;

// A tokenizer's `pad_token` or `eos_token` is ordinary configuration.
const ORDINARY = [
  /^_*no_/,
  /(^|_)(bos|eos|pad|unk|sep|cls|mask|start|end|stop|special|image|per)_token$/,
  /(^|_)(next|prev|first|last|pred|predicted|target|top|placeholder|class|eot|audio|video)_token$/,
  /(^|_)(forward|backward|first|second|last|single|multi|one|two|per|low|high|band|eval)_pass$/,
  /(^|_)(sort|cache|metric|partition|primary|idempotency|object|s3|kms|public|gpg|run)_key$/,
];

const NUMBER = /^[-+]?(\d{1,16}(\.\d*)?|\.\d+)(e[-+]?\d{1,3})?(%|[kmgbtx]|[mµun]?s|it)?([/:][\w.]{1,12}){0,2}\.?$/i;
const NO_VALUE = /^([-+]?(nan|inf|infinity)|none|null|undefined|true|false|yes|no|n\/a|\*+|-*)$/i;
const PLACEHOLDER = /^(<[^<>]*>|\$?\{[^{}]*\}|\$[A-Z_][A-Z\d_]*|\$\(.*|\[[A-Z_]+\])$/;
const PATH = /^arn:aws|^(~|\.\.?|\/[\w.@-]+)\/|^[\w./-]+\.(json|ya?ml|toml|ini|cfg|txt|pem|key|py|sh)$/;
// One in 64 of AWS's secret keys starts with a slash.
const BASE64 = /^(?=(?:[^A-Z]*[A-Z]){5})[A-Za-z\d+/=]{32,}$/;

/** `apiKey2` and `API-KEY` both give `api_key`. */
function wordsOf(name: string): string {
  return name
    .replace(/([a-z0-9])([A-Z])/g, "$1_$2")
    .replace(/[-. ]/g, "_")
    .replace(/_?\d{1,3}$/, "")
    .toLowerCase();
}

const isOrdinary = (words: string) => ORDINARY.some((kind) => kind.test(words));

/** Whether a name says that what it holds is secret, be that one value or many. */
export const isSecretName = (name: string): boolean => saySecret(wordsOf(name));

function saySecret(words: string): boolean {
  const isNamed = [SURE, COLLECTION, LIKELY].some((kind) => kind.test(words));
  return (isNamed || (WITHIN.test(words) && !ABOUT_SOMETHING.test(words))) && !isOrdinary(words);
}

/** Whether a secret's name can mean nothing else: `hf_token`, but not `token`. */
export const isSureName = (name: string): boolean => SURE.test(wordsOf(name)) && isSecretName(name);

/** Whether a name is one for several secrets, such as `credentials` or `api_keys`. */
export const isCollectionName = (name: string): boolean => COLLECTION.test(wordsOf(name));

/** Whether a name is for a fact about something, such as `secret_name` or `model_revision`. */
export const describes = (name: string): boolean => ABOUT_SOMETHING.test(wordsOf(name));

/** Whether a name and its value make a secret. A number is a reading, unless it is a password. */
export function isSecretPair(name: string, value: string): boolean {
  const words = wordsOf(name);
  if (!couldBeSecret(value)) return false;
  if (NUMBER.test(value)) return PASSWORD.test(words) && /^\d+$/.test(value) && !isOrdinary(words);
  if (saySecret(words)) return true;
  // The shell's PWD is a folder, and `wandb.login(key=…)` takes 40 hex digits.
  if (words === "pwd") return !value.startsWith("/");
  if (words === "key") return /^[a-f\d]{40}$/.test(value);
  return /_key$|(^|_)token_/.test(words) && isRandom(value) && !ABOUT_SOMETHING.test(words) && !isOrdinary(words);
}

/** Whether a text is a secret for lying somewhere under a secret's name, as the user's name in `credentials` is. */
export function isSecretWithin(value: string): boolean {
  return couldBeSecret(value) && (!NUMBER.test(value) || /^\d{6,}$/.test(value));
}

/** What only stands for a secret, or says where one is kept, is none. */
export function couldBeSecret(value: string): boolean {
  if (NO_VALUE.test(value) || PLACEHOLDER.test(value)) return false;
  return !PATH.test(value) || BASE64.test(value);
}

export function isRandom(value: string): boolean {
  return /^[\w+/=-]+$/.test(value) && /[A-Za-z\d]{16}/.test(value) && /\d/.test(value) && couldBeSecret(value);
}
