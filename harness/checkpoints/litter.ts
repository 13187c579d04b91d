import type { CommittedCheckpoint } from "./reports.ts";

export const checkpointFolder = (iteration: number, claim: number): string =>
  `checkpoint_${String(iteration).padStart(6, "0")}-${claim}`;

export const mailFolder = (claim: number): string => `mail-${claim}`;

/**
 * What a run's attempts may have left behind, worked out from its log alone. A name proves nothing: the run's folder
 * may also hold the user's own `checkpoint_500-0`.
 */
export class Litter {
  /** Folders that workers were told to write, and that no entry has committed. */
  folders: string[] = [];
  /** Checkpoints that retention let go, whose removal a kill may have cut short. */
  dropped: CommittedCheckpoint[] = [];
  #claim = 0;
  #passedOver: string[] = [];

  onClaim(claim: number, restoredIteration: number): void {
    this.#claim = claim;
    this.#passedOver = [];
    this.folders.push(mailFolder(claim), checkpointFolder(restoredIteration + 1, claim));
  }

  /** An attempt reports only after it has removed all older litter, but for a checkpoint that it last passed over. */
  onReport(iteration: number, hasCheckpoint: boolean, dropped: CommittedCheckpoint[]): void {
    const own = checkpointFolder(iteration, this.#claim);
    const before = this.#passedOver.filter((folder) => folder !== own);
    this.#passedOver = hasCheckpoint ? [] : [own];
    const next = checkpointFolder(iteration + 1, this.#claim);
    this.folders = [mailFolder(this.#claim), ...before, ...this.#passedOver, next];
    this.dropped = dropped;
  }

  onTidied(): void {
    this.folders = [];
    this.dropped = [];
  }
}
