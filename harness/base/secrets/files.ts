import { basename, dirname } from "node:path";
import picomatch from "picomatch";
import { knownSpans } from "./by-value.ts";
import { isBinary, textOfFile } from "./file-text.ts";
import { isCollectionName, isSecretPair, isSureName } from "./names.ts";
import { isDotenv, isTemplate } from "./sources.ts";
import { isMadeUp, writtenSpans } from "./written.ts";

const isKnownPlace = picomatch(
  [
    "**/.{aws,ssh,gnupg,kube,azure}",
    "**/.{aws,ssh,gnupg,kube,azure}/**",
    "**/.config/{gcloud,gh,rclone}",
    "**/.config/{gcloud,gh,rclone}/**",
    "**/.{netrc,npmrc,pypirc,git-credentials,pgpass,boto,s3cfg,databrickscfg,vault-token}",
    "**/{_netrc,kaggle.json,client_secret*.json,id_rsa,id_dsa,id_ecdsa,id_ed25519}",
    "**/{.docker/config.json,.streamlit/secrets.toml,.dvc/config.local}",
    "**/{huggingface,.huggingface}/{token,stored_tokens}",
    "**/*.{p12,pfx,ppk,jks}",
  ],
  { dot: true },
);

const SOURCE_CODE = /\.(py[ix]?|ipynb|[cm]?[jt]sx?|c|cc|cpp|cuh?|h|hpp|go|rs|java|scala|kt|rb|r|jl|lua|md|rst)$/i;
const SHELL_SCRIPT = /\.(sh|bash|sbatch|slurm)$/;
const INSTALLED = /(^|\/)(node_modules|site-packages)\//;
const PRIVATE_KEY = /^-----BEGIN [A-Z ]*PRIVATE KEY/m;

/** Whether a file is part of a program, so that its name says what it does and not what it holds. */
export const isProgramFile = (path: string): boolean => SOURCE_CODE.test(path) || SHELL_SCRIPT.test(path);

/** Whether a file came with a package. Its keys are examples and test data, and the package may need them. */
export const isInstalled = (path: string): boolean => INSTALLED.test(path);

/** Whether a file or folder is for credentials, whatever it holds now. The path is relative, and may lead upwards. */
export function isCredentialPath(path: string, isFolder: boolean): boolean {
  const inner = path.replace(/^(\.\.\/)+/, "");
  if (isKnownPlace(inner)) return true;
  const name = basename(inner);
  if (isFolder || isTemplate(name)) return false;
  if (isDotenv(name)) return true;
  if (isProgramFile(name) || isInstalled(inner)) return false;
  return isSureName(stemOf(name)) || [name, basename(dirname(inner))].map(stemOf).some(isCollectionName);
}

/** Makes the function that gives the line of a file's first secret. It finds the `known` ones under any name. */
export function secretFinder(known: readonly string[]): (file: string, largest?: number) => number | undefined {
  // A weak password is also a word, which any file may hold.
  const distinct = known.filter(isMadeUp);
  return (file, largest) => {
    const text = textOfFile(file, largest);
    if (text === undefined) return undefined;
    if (!isProgramFile(file) && isValueOfItsName(basename(file), text.trim())) return 1;
    const spans = [...writtenSpans(text, SOURCE_CODE.test(file)), ...knownSpans(text, distinct)];
    const at = PRIVATE_KEY.exec(text)?.index ?? spans.sort(([a], [b]) => a - b)[0]?.[0];
    return at === undefined ? undefined : text.slice(0, at).split("\n").length;
  };
}

/** A file of one word, such as `token.txt` or `wandb.key`, is a name with its value. */
function isValueOfItsName(name: string, text: string): boolean {
  if (isTemplate(name) || isBinary(text) || !/^[^\s[{]\S{5,}$/.test(text)) return false;
  return [name, stemOf(name)].some((each) => isSecretPair(each, text));
}

/** A browser adds " (1)" to a second download. */
const stemOf = (name: string) => name.replace(/^\./, "").replace(/( \(\d+\))?\..*/s, "");
