import { createHash } from "node:crypto";
import {
  CompleteLayerUploadCommand,
  type ECRClient,
  GetDownloadUrlForLayerCommand,
  InitiateLayerUploadCommand,
  UploadLayerPartCommand,
} from "@aws-sdk/client-ecr";
import { ignoring, metadataOf, StorageError } from "../../base/errors.ts";
import { doubling, retrying } from "../../base/retry.ts";
import type { Descriptor } from "../../model/image-manifest.ts";

export interface Repository {
  ecr: ECRClient;
  address: { registryId: string; repositoryName: string };
}

const SMALLEST_PART = 5 * 2 ** 20;
const MOST_PARTS = 4200;

/** Streams one blob from registry to registry. A download that breaks off or is corrupt is done again. */
export function copyLayer(blob: Descriptor, from: Repository, to: Repository): Promise<void> {
  return retrying(() => copyOnce(blob, from, to), {
    retries: 2,
    when: (error) => !metadataOf(error),
    pauseMs: doubling(200),
  });
}

async function copyOnce({ digest, size }: Descriptor, from: Repository, to: Repository): Promise<void> {
  const { downloadUrl = "" } = await from.ecr.send(
    new GetDownloadUrlForLayerCommand({ ...from.address, layerDigest: digest }),
  );
  const { uploadId } = await to.ecr.send(new InitiateLayerUploadCommand(to.address));
  const hash = createHash("sha256");
  let sent = 0;
  for await (const part of partsOf(downloadUrl, digest, Math.max(SMALLEST_PART, Math.ceil(size / MOST_PARTS)))) {
    hash.update(part);
    const range = { partFirstByte: sent, partLastByte: sent + part.length - 1 };
    await to.ecr
      .send(new UploadLayerPartCommand({ ...to.address, uploadId, ...range, layerPartBlob: part }))
      .catch((error) => {
        // After a lost reply the SDK sends a part again that had arrived.
        if (error.lastValidByteReceived !== range.partLastByte) throw error;
      });
    sent += part.length;
  }
  if (`sha256:${hash.digest("hex")}` !== digest)
    throw new StorageError(`The layer ${digest} was downloaded with other content.`);
  await to.ecr
    .send(new CompleteLayerUploadCommand({ ...to.address, uploadId, layerDigests: [digest] }))
    .catch(ignoring("LayerAlreadyExistsException"));
}

/** Each part is valid until the next is asked for, since they share one buffer. */
async function* partsOf(url: string, digest: string, partBytes: number): AsyncGenerator<Buffer> {
  const buffer = Buffer.allocUnsafe(partBytes);
  let filled = 0;
  try {
    const answer = await fetch(url);
    if (!answer.ok || !answer.body) throw new Error(`HTTP ${answer.status}`);
    for await (const chunk of answer.body) {
      for (let taken = 0; taken < chunk.length; ) {
        const copied = Buffer.from(chunk.buffer, chunk.byteOffset, chunk.length).copy(buffer, filled, taken);
        taken += copied;
        filled += copied;
        if (filled < partBytes) continue;
        yield buffer;
        filled = 0;
      }
    }
  } catch (error) {
    // The URL is pre-signed, so it stays out of the message.
    throw new StorageError(`The layer ${digest} could not be downloaded: ${(error as Error).message}`);
  }
  if (filled > 0) yield buffer.subarray(0, filled);
}
