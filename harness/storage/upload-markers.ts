import { rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const UPLOADING = ".sagemaker-uploading";
const UPLOADED = ".sagemaker-uploaded";

export const isUploadMarker = (path: string): boolean => path.endsWith(UPLOADING) || path.endsWith(UPLOADED);

/** The first marker that a text names. */
export const markerNamedIn = (text: string): string | undefined =>
  text.includes(".sagemaker-upload") ? /[\w./=-]{0,200}\.sagemaker-upload(ing|ed)/.exec(text)?.[0] : undefined;

export const MARKERS_EXPLAINED = `SageMaker's uploader puts an empty ${UPLOADING} or ${UPLOADED} file beside each file of the checkpoint folder. Have the program skip them where it lists that folder.`;

/** The empty files that SageMaker's uploader puts beside each file that it uploads. */
export class UploadMarkers {
  #removedAfterARead?: string;

  constructor(private readonly folder: string) {}

  async around(key: string, upload: () => Promise<void>): Promise<void> {
    this.#remove(key + UPLOADED);
    this.#lay(key + UPLOADING);
    await upload().finally(() => this.#remove(key + UPLOADING));
    this.#lay(key + UPLOADED);
  }

  /** Removes the markers of files that are gone. */
  tidy(markers: string[], files: ReadonlySet<string>): void {
    for (const marker of markers) if (!files.has(marker.slice(0, marker.lastIndexOf(".")))) this.#remove(marker);
  }

  /** One that the program has read. A disk that keeps no access times shows none. */
  oneRead(present: string[]): string | undefined {
    return present.find((marker) => this.#wasRead(marker)) ?? this.#removedAfterARead;
  }

  /** With no access time, so that a read shows. */
  #lay(marker: string): void {
    unlessMoved(() => {
      writeFileSync(join(this.folder, marker), "", { flag: "wx" });
      utimesSync(join(this.folder, marker), 0, new Date());
    });
  }

  #remove(marker: string): void {
    if (this.#wasRead(marker)) this.#removedAfterARead = marker;
    unlessMoved(() => rmSync(join(this.folder, marker)));
  }

  #wasRead(marker: string): boolean {
    return Boolean(unlessMoved(() => statSync(join(this.folder, marker)).atimeMs));
  }
}

/** The program may remove or rename a folder at any moment, and the uploader then just goes on. */
function unlessMoved<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
