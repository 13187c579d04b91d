import type { Footprint } from "../../history/events.ts";
import { changedPaths, type Entry, isObject, type State, sizeOf } from "../media/state.ts";

const parentOf = (path: string) => path.slice(0, Math.max(0, path.lastIndexOf("/")));

/** From the path itself up to the checkpoint folder, which is "". */
const lineOf = (path: string): string[] => (path ? [path, ...lineOf(parentOf(path))] : [""]);

const typeOf = (entry: Entry | undefined) => (entry?.type === "folder" && entry.emptied ? "emptied" : entry?.type);

/** What one restart saw of the state that it began from. */
export function viewOf(state: State, footprint: Footprint) {
  const [opened, looked] = [new Set(footprint.opened), new Set(footprint.looked)];
  const [replaced, moved] = [new Set(footprint.replaced), new Set(footprint.moved)];
  /** The folders that it removed without opening a file in them. */
  const cleared = new Set(footprint.cleared);
  const removed = new Set(footprint.removed);
  const touched = [...opened, ...looked, ...replaced, ...moved, ...removed];
  /** The folders through which it reached something. */
  const passed = new Set(touched.flatMap((path) => lineOf(path).slice(1)));
  /** Where a link led is not traced. */
  const followsLink = [...touched, ...passed].some((path) => state.get(path)?.type === "link");
  const isSameUnless = (other: State, tells: (path: string) => boolean) =>
    !followsLink && !changedPaths(state, other).some(tells);

  function tellsApart(path: string, otherState: State): boolean {
    const own = state.get(path);
    const other = otherState.get(path);
    if (isObject(path) || opened.has(path) || lineOf(path).some((each) => moved.has(each))) return true;
    const isOtherType = typeOf(own) !== typeOf(other);
    if (isOtherType && (passed.has(path) || removed.has(path))) return true;
    if (looked.has(path) && (isOtherType || sizeOf(own) !== sizeOf(other))) return true;
    const standsInTheWay = (entry: Entry | undefined) => entry?.type === "folder" || entry?.type === "link";
    return replaced.has(path) && (standsInTheWay(own) || standsInTheWay(other));
  }

  return {
    /** Whether the restart would have done just the same on another state. `matters` are paths that are judged unread. */
    isSameOn(other: State, matters: (path: string) => boolean = () => false): boolean {
      const isListed = (path: string) =>
        // A folder is listed by opening it.
        opened.has(parentOf(path)) && typeOf(state.get(path)) !== typeOf(other.get(path));
      return isSameUnless(other, (path) => matters(path) || isListed(path) || tellsApart(path, other));
    },
    /**
     * The same, but for the names that it would have found in the folders that it listed, and for the content of those that
     * it removed unread. Elsewhere, `matters` are paths that tell the states apart in any case.
     */
    isSameButForListings(other: State, matters: (path: string) => boolean): boolean {
      const isCleared = (path: string) =>
        lineOf(parentOf(path)).some((folder) => cleared.has(folder) && other.get(folder)?.type === "folder");
      const wasSought = (path: string) => looked.has(path) && !state.has(path);
      return isSameUnless(other, (path) =>
        isCleared(path) ? wasSought(path) : matters(path) || tellsApart(path, other),
      );
    },
  };
}
