import { type Clock, within } from "../../base/clock.ts";
import { asShellCode, type Running } from "../../hosts/process.ts";

export interface LiveHost {
  name: string;
  running: Running;
  /** Its exit code, as a shell would give it. */
  exited: Promise<number>;
  hasExited: boolean;
}

/** The hosts of one attempt, and what the platform does to all of them at once. */
export class LiveHosts {
  readonly all: LiveHost[] = [];
  #isKilling = false;

  /** `wasKilled` says that the host did not end by itself. */
  add(name: string, running: Running, onExit: (host: LiveHost, code: number, wasKilled: boolean) => void): void {
    const exited = running.exited.then((status) => {
      host.hasExited = true;
      onExit(host, asShellCode(status), this.#isKilling);
      return asShellCode(status);
    });
    const host: LiveHost = { name, running, exited, hasExited: false };
    this.all.push(host);
  }

  exited(): Promise<unknown> {
    return Promise.all(this.all.map(({ exited }) => exited));
  }

  freeze(): Promise<unknown> {
    return this.#each((host) => host.freeze());
  }

  /** Sends SIGTERM, and waits for no longer than this. */
  async terminate(graceSeconds: number, clock: Clock): Promise<void> {
    await this.#each((host) => host.signal("SIGTERM"));
    await this.#each((host) => host.thaw());
    await within(clock, graceSeconds * 1000, this.exited());
  }

  async kill(): Promise<void> {
    this.#isKilling = true;
    await this.#each((host) => host.kill());
    await this.exited();
  }

  #each(action: (host: Running) => Promise<unknown>): Promise<unknown> {
    return Promise.all(this.all.map(({ running }) => action(running)));
  }
}
