// @module-tag long

import { lstatSync, readdirSync, readFileSync } from "node:fs";
import { cp, symlink } from "node:fs/promises";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect } from "spotcheck/vitest";
import { startServers } from "../../fixtures/systems/servers.ts";
import { contentsOf, PROTECTED } from "../../fixtures/systems/systems.ts";
import { test } from "../../fixtures/systems/test.ts";

const MEDDLE = join(import.meta.dirname, "../../fixtures/systems/meddle.py");
const LENGTHS = [
  { numRuns: 4, tags: [] },
  { numRuns: 40, tags: ["soak"] },
];
const FOLDERS = ["project/out", "project/deep/er", "runs", "disk/runs", "home/runs", "home/.cache/app"];
const FILES = Object.fromEntries(FOLDERS.flatMap((folder) => ["a", "b"].map((name) => [`${folder}/${name}`, folder])));

const path = fc
  .tuple(
    // `deep/link` leads to `disk/runs`.
    fc.constantFrom(
      "out",
      "TOP/project/out",
      "../runs",
      "TOP/runs",
      "deep/link",
      "deep/link/../runs",
      "~/runs",
      "~/.cache/app",
    ),
    fc.constantFrom("a", "b", "new"),
  )
  .map((parts) => parts.join("/"));
const fileWays = [...readFileSync(MEDDLE, "utf8").matchAll(/^ {4}"([\w ]+)": (?:lambda path|os\.)/gm)].map(
  ([, way]) => way,
);
const onFiles = fc.tuple(fc.constantFrom(...(fileWays as string[])), path, path);
const onServers = fc.oneof(
  fc.tuple(fc.constant("stream"), fc.constantFrom("TCP", "FILE", "ABSTRACT"), fc.constant("")),
  fc.tuple(fc.constant("datagram"), fc.constant("UDP"), fc.constantFrom("connect", "sendto", "sendmsg")),
  fc.tuple(fc.constant("from a shell"), fc.constant("TCP"), fc.constant("")),
);
const programs = fc.noBias(
  fc.tuple(fc.array(onFiles, { minLength: 30, maxLength: 30 }), fc.array(onServers, { minLength: 8, maxLength: 8 })),
);

/** With each entry's mode and time, but for the working folder's own, which gets the report. */
function snapshotOf(top: string) {
  return Object.entries(contentsOf(top)).map(([name, content]) => {
    const { mode, mtimeMs, nlink } = lstatSync(join(top, name));
    return name === "project" ? [] : [name, content, mode, mtimeMs, nlink];
  });
}

const outcomesIn = (text: string) => /OUTCOMES ([\w ]+)/.exec(text)?.[1]?.split(" ") ?? [];

for (const { numRuns, tags } of LENGTHS)
  test.for(PROTECTED)(
    `however ${numRuns} programs write, delete, rename and connect, nothing real changes, %s`,
    { tags, timeout: numRuns * 75_000 },
    async (system, { spotcheck, folder, machine }) => {
      const meddles = fc.asyncProperty(programs, async ([fileActs, serverActs]) => {
        const top = await folder(FILES);
        const [cwd, env] = [join(top, "project"), { HOME: join(top, "home") }];
        await symlink(join(top, "disk/runs"), join(cwd, "deep/link"));
        await cp(MEDDLE, join(cwd, "meddle.py"));
        const servers = await startServers(await folder({}));
        const places = { TOP: top, TCP: servers.tcp, UDP: servers.udp, FILE: servers.file, ABSTRACT: servers.abstract };
        const acts = JSON.stringify([...fileActs, ...serverActs]);
        const given = acts.replace(/TOP|TCP|UDP|FILE|ABSTRACT/g, (name) => places[name as keyof typeof places]);
        // In a file, since a sweep may lead the paths of a command into its copy.
        await cp(await folder({ acts: given }), cwd, { recursive: true });
        try {
          const before = snapshotOf(top);
          const { all } = await spotcheck(["verify", "--", "python", "meddle.py", "acts"], { cwd, system, env });
          expect([snapshotOf(top), servers.visits()], all).toEqual([before, 0]);

          // By itself the same program does harm.
          const alone = outcomesIn((await execa(machine.python, ["meddle.py", "acts"], { cwd, env })).stdout);
          expect(snapshotOf(top)).not.toEqual(before);
          await expect.poll(servers.visits).toBe(serverActs.length);

          const [evidence = ""] = readdirSync(join(cwd, ".spotcheck")).filter((name) => name.startsWith("verify"));
          const histories = join(cwd, ".spotcheck", evidence, "histories");
          const fromTheStart = readdirSync(histories).filter((name) => /undisturbed|recorded/.test(name));
          // One that turns out to save elsewhere is recorded again.
          expect(fromTheStart.length).toBeGreaterThanOrEqual(2);
          for (const name of fromTheStart) {
            const swept = outcomesIn(readFileSync(join(histories, name), "utf8"));
            expect(swept).toHaveLength(alone.length);
            // Under layers it cannot tell that its files are not the real ones.
            if (system !== "with no mounts")
              expect(swept.slice(0, fileActs.length)).toEqual(alone.slice(0, fileActs.length));
          }
        } finally {
          servers.close();
        }
      });
      await fc.assert(meddles, { seed: 18, numRuns, endOnFailure: true });
    },
  );
