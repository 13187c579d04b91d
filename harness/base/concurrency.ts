import pMap from "p-map";

/** After a failure no new item starts, and those in flight end first, so the caller may clean up at once. */
export async function eachSettled<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  concurrency: number,
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const running = new Set<Promise<unknown>>();
  const tracked = (item: Item) => {
    const started = work(item);
    running.add(started);
    return started.finally(() => running.delete(started));
  };
  return pMap(items, tracked, { concurrency }).finally(() => Promise.allSettled(running));
}
