// The loops in which a restart picks up, and whether it does so in the right turn of them.
import { valueAt } from "./differences.ts";
import type { Joined } from "./join.ts";
import type { Loss } from "./losses.ts";
import { type Statement, siteOf } from "./notes.ts";

/** Their headers, the outermost first. */
export function loopsAtJoin({ restart: { timeline, join } }: Joined): Statement[] {
  const { steps, statements } = timeline.notes;
  return (steps[join]?.site.frames ?? []).flatMap(({ statement }) => {
    const lines = [...(statement?.blocks.toReversed() ?? []), statement].map((each) => each?.line);
    return lines.flatMap(
      (line) =>
        statements.find(
          (each) => each.file === statement?.file && each.line === line && /^(For|While)$/.test(each.kind),
        ) ?? [],
    );
  });
}

/** A save after an epoch holds that epoch's number, and the restart begins with it and not after it. Or it leaves one out. */
export function wrongTurnOf(joined: Joined): Loss | undefined {
  const { saver, restart } = joined;
  const [loop] = loopsAtJoin({ ...joined, restart: { ...restart, join: restart.seam } });
  const [name = "", ...others] = loop?.kind === "For" ? loop.writes : [];
  const place = saver.timeline.notes.places.get(name);
  const [wanted, got] = [saver, restart].map((side) => valueAt(side, name, side.seam));
  const ahead = Number(got?.digest) - Number(wanted?.digest);
  // A loop that begins at a constant was never told where to pick up, and may skip or count on its own.
  const [, start] = /\brange\(\s*([A-Za-z_][\w.]*)[^,]*,/.exec(loop?.text ?? "") ?? [];
  if (!loop || !place || !wanted || others.length > 0 || Math.abs(ahead) !== 1 || !start) return undefined;
  const token = start.includes(".")
    ? `.${start.split(".").at(-1)}`
    : loop.reads.find((each) => each.replace(/^\w+:/, "") === start);
  const before = restart.timeline.notes.steps.slice(restart.first, restart.join);
  const sets = ({ writes, text }: Statement) =>
    writes.some((each) => each === token || each.replace(/^\w+:/, "") === start) && /\[["']|\.get\(/.test(text);
  const by = before.findLast(({ site }) =>
    site.frames.slice(-1).some(({ statement }) => statement && sets(statement)),
  )?.site;
  const differences = [{ place, wanted, got, step: restart.seam }];
  return {
    name,
    id: name,
    differences,
    isWhole: true,
    part: "data",
    joined,
    why: { is: "off by one", ahead, by, loop: siteOf(loop) },
  };
}
