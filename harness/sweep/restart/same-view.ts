import type { Footprint } from "../../history/events.ts";
import { changedPaths, type Entry, isObject, type State, sizeOf } from "../media/state.ts";

const parentOf = (path: string) => path.slice(0, Math.max(0, path.lastIndexOf("/")));

/** From the path itself up to the checkpoint folder, which is "". */
const lineOf = (path: string): string[] => (path ? [path, ...lineOf(parentOf(path))] : [""]);

const typeOf = (entry: Entry | undefined) => (entry?.type === "folder" && entry.emptied ? "emptied" : entry?.type);

/** What one restart saw of the state that it began from. */
export class View {
  readonly #opened: Set<string>;
  readonly #looked: Set<string>;
  readonly #replaced: Set<string>;
  readonly #moved: Set<string>;
  /** The folders that it removed without opening a file in them. */
  readonly #cleared: Set<string>;
  /** The folders through which it reached something. */
  readonly #passed: Set<string>;
  /** Where a link led is not traced. */
  readonly #followsLink: boolean;

  constructor(
    private readonly state: State,
    { opened, looked, replaced, moved, cleared = [] }: Footprint,
  ) {
    this.#opened = new Set(opened);
    this.#looked = new Set(looked);
    this.#replaced = new Set(replaced);
    this.#moved = new Set(moved);
    this.#cleared = new Set(cleared);
    const touched = [...opened, ...looked, ...replaced, ...moved];
    this.#passed = new Set(touched.flatMap((path) => lineOf(path).slice(1)));
    this.#followsLink = [...touched, ...this.#passed].some((path) => state.get(path)?.type === "link");
  }

  /** Whether the restart would have done just the same on another state. `matters` are paths that are judged unread. */
  isSameOn(other: State, matters: (path: string) => boolean = () => false): boolean {
    const isListed = (path: string) =>
      // A folder is listed by opening it.
      this.#opened.has(parentOf(path)) && typeOf(this.state.get(path)) !== typeOf(other.get(path));
    return this.#isSameUnless(other, (path) => matters(path) || isListed(path) || this.#tellsApart(path, other));
  }

  /**
   * The same, but for the names that it would have found in the folders that it listed, and for the content of those that
   * it removed unread. Elsewhere, `matters` are paths that tell the states apart in any case.
   */
  isSameButForListings(other: State, matters: (path: string) => boolean): boolean {
    const isCleared = (path: string) =>
      lineOf(parentOf(path)).some((folder) => this.#cleared.has(folder) && other.get(folder)?.type === "folder");
    const wasSought = (path: string) => this.#looked.has(path) && !this.state.has(path);
    return this.#isSameUnless(other, (path) =>
      isCleared(path) ? wasSought(path) : matters(path) || this.#tellsApart(path, other),
    );
  }

  #isSameUnless(other: State, tells: (path: string) => boolean): boolean {
    return !this.#followsLink && !changedPaths(this.state, other).some(tells);
  }

  #tellsApart(path: string, otherState: State): boolean {
    const own = this.state.get(path);
    const other = otherState.get(path);
    if (isObject(path) || this.#opened.has(path) || lineOf(path).some((each) => this.#moved.has(each))) return true;
    const isOtherType = typeOf(own) !== typeOf(other);
    if (isOtherType && this.#passed.has(path)) return true;
    if (this.#looked.has(path) && (isOtherType || sizeOf(own) !== sizeOf(other))) return true;
    const standsInTheWay = (entry: Entry | undefined) => entry?.type === "folder" || entry?.type === "link";
    return this.#replaced.has(path) && (standsInTheWay(own) || standsInTheWay(other));
  }
}
