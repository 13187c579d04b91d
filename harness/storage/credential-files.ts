import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import picomatch from "picomatch";
import { isDotenv, secretsIn } from "../base/secrets.ts";

const isKnownPlace = picomatch(
  [
    "**/.{aws,ssh,gnupg,kube,azure}",
    "**/.{aws,ssh,gnupg,kube,azure}/**",
    "**/.config/{gcloud,gh,rclone}",
    "**/.config/{gcloud,gh,rclone}/**",
    "**/.{netrc,npmrc,pypirc,git-credentials,pgpass,boto,s3cfg,databrickscfg,vault-token}",
    "**/{_netrc,kaggle.json,credentials.json,client_secret*.json,id_rsa,id_dsa,id_ecdsa,id_ed25519}",
    "**/{.docker/config.json,.streamlit/secrets.toml,.dvc/config.local}",
    "**/{huggingface,.huggingface}/{token,stored_tokens}",
    "**/*.{p12,pfx,ppk,jks}",
  ],
  { dot: true },
);

// Only these are opened, so that a folder of data is not read twice.
const MAY_HOLD_A_KEY = /^[^.]*$|\.(pem|key|p8|asc|json|txt)$/i;
const LARGEST_KEY_FILE = 32 * 1024;
const PRIVATE_KEY = /(^|"private_key": ?")-----BEGIN [A-Z ]*PRIVATE KEY/m;

/** Whether a file or folder is where some tool keeps credentials. The path is relative, and may lead upwards. */
export function isCredentialPath(path: string, isFolder: boolean): boolean {
  return isKnownPlace(path.replace(/^(\.\.\/)+/, "")) || (!isFolder && isDotenv(basename(path)));
}

/** Whether a file under any name holds a private key, or is a repository's config with a password in it. */
export async function holdsCredentials(file: string, size: number): Promise<boolean> {
  if (size > LARGEST_KEY_FILE || !MAY_HOLD_A_KEY.test(basename(file))) return false;
  // A file that cannot be read is named by the packer, if it is wanted.
  const text = await readFile(file, "utf8").catch(() => "");
  return PRIVATE_KEY.test(text) || (file.endsWith("/.git/config") && secretsIn(text).length > 0);
}
