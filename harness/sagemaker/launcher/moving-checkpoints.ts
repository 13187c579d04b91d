import { isDeepStrictEqual } from "node:util";
import { listed } from "../../base/wording.ts";
import { copyObjects, holdSameContent } from "../../storage/between-stores.ts";
import { listAll, type Storage, type StoredObject } from "../../storage/storage.ts";

const identityOf = ({ key, version }: StoredObject) => `${key}\0${version}`;

/** The job's role may be able to list what the caller cannot. */
const identitiesIn = (storage: Storage) =>
  listAll(storage).then(
    (objects) => new Set(objects.map(identityOf)),
    () => undefined,
  );

/**
 * Takes a launch's newest checkpoints to each region that it tries. The prefixes that bear the launch's unique name are
 * its own. In the user's `checkpointUri`, only what the launch itself wrote is ever replaced or deleted.
 */
export class MovingCheckpoints {
  #newest?: Storage;
  /** The objects that this launch's jobs and copies wrote. */
  readonly #written = new Set<string>();
  /** The keys that were last copied out of the user's prefix. A job has deleted those that the newest place lacks. */
  #carried: string[] = [];
  #hasWarned = false;

  constructor(
    private readonly users: Storage | undefined,
    private readonly warn: (message: string) => void,
  ) {
    this.#newest = users;
  }

  /** Returns the place that now holds the newest checkpoints: the user's in the first region if it can, and else `own`. */
  async bringTo(own: Storage, isFirstRegion: boolean): Promise<Storage> {
    const { users } = this;
    if (users && isFirstRegion && (await this.#returnTo(users, own))) return users;
    const from = this.#newest;
    if (!from || from.uri === own.uri) return own;
    const objects = await listAll(from);
    await copyObjects(from, objects, own);
    const keys = new Set(objects.map(({ key }) => key));
    await own.delete((await listAll(own)).map(({ key }) => key).filter((key) => !keys.has(key)));
    if (from === users) this.#carried = [...keys];
    return own;
  }

  /** Runs a job on a place. If that fails, the place counts as the newest only if something in it has changed. */
  async during<T>(place: Storage, runJob: () => Promise<T>): Promise<T> {
    const before = await identitiesIn(place);
    return runJob().catch(async (error) => {
      const after = await identitiesIn(place);
      if (!before || !isDeepStrictEqual(before, after)) this.#newest = place;
      if (before && place === this.users)
        for (const each of after ?? []) if (!before.has(each)) this.#written.add(each);
      throw error;
    });
  }

  /** Repeats in the user's prefix what the job did elsewhere, unless that would cost a file which is not the launch's. */
  async #returnTo(users: Storage, own: Storage): Promise<boolean> {
    const from = this.#newest;
    if (!from || from === users) return true;
    const wanted = await listAll(from);
    const present = new Map((await listAll(users)).map((object) => [object.key, object]));
    const changed: StoredObject[] = [];
    for (const object of wanted) {
      const other = present.get(object.key);
      if (!other || !(await holdSameContent([from, object], [users, other]))) changed.push(object);
    }
    const keys = new Set(wanted.map(({ key }) => key));
    const deleted = this.#carried.filter((key) => !keys.has(key));
    const lost = [...changed.map(({ key }) => key), ...deleted].flatMap((key) => present.get(key) ?? []);
    const foreign = lost.filter((object) => !this.#written.has(identityOf(object))).map(({ key }) => key);
    if (foreign.length > 0) {
      if (!this.#hasWarned)
        this.warn(
          `The job goes on in ${own.uri}. Bringing its checkpoints back to ${users.uri} would replace or delete ${listed(foreign)}, which this launch did not write. Copy them yourself if you want them there.`,
        );
      this.#hasWarned = true;
      return false;
    }
    await copyObjects(from, changed, users, (copy) => this.#written.add(identityOf(copy)));
    await users.delete(deleted);
    this.#newest = users;
    return true;
  }
}
