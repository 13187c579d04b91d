import { rm, stat, utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";

const UPLOADING = ".sagemaker-uploading";
const UPLOADED = ".sagemaker-uploaded";

export const isUploadMarker = (path: string): boolean => path.endsWith(UPLOADING) || path.endsWith(UPLOADED);

/** The first marker that a text names. */
export const markerNamedIn = (text: string): string | undefined =>
  text.includes(".sagemaker-upload") ? /[\w./=-]{0,200}\.sagemaker-upload(ing|ed)/.exec(text)?.[0] : undefined;

export const MARKERS_EXPLAINED = `SageMaker's uploader puts an empty ${UPLOADING} or ${UPLOADED} file beside each file of the checkpoint folder. Have the program skip them where it lists that folder.`;

/** The program may remove or rename a folder at any moment, and the uploader then just goes on. */
const ignore = () => {};

/** The empty files that SageMaker's uploader puts beside each file that it uploads. */
export class UploadMarkers {
  constructor(private readonly folder: string) {}

  async around(key: string, upload: () => Promise<void>): Promise<void> {
    const path = join(this.folder, key);
    await rm(path + UPLOADED, { force: true }).catch(ignore);
    await lay(path + UPLOADING);
    await upload().finally(() => rm(path + UPLOADING, { force: true }).catch(ignore));
    await lay(path + UPLOADED);
  }

  /** Removes the markers of files that are gone. */
  async tidy(markers: string[], files: ReadonlySet<string>): Promise<void> {
    const orphans = markers.filter((marker) => !files.has(marker.slice(0, marker.lastIndexOf("."))));
    await Promise.all(orphans.map((marker) => rm(join(this.folder, marker), { force: true }).catch(ignore)));
  }

  /** One that the program has read. A disk that keeps no access times shows none. */
  async oneRead(markers: string[]): Promise<string | undefined> {
    for (const marker of markers) if ((await stat(join(this.folder, marker)).catch(ignore))?.atimeMs) return marker;
  }
}

/** With no access time, so that a read shows. */
async function lay(path: string): Promise<void> {
  await writeFile(path, "", { flag: "wx" })
    .then(() => utimes(path, 0, new Date()))
    .catch(ignore);
}
