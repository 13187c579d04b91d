// Watch mode follows imports, and a training script is none. So each test notes what it ran.
import { dirname, relative, resolve } from "node:path";
import type { TestContext } from "vitest";
import type { Vitest } from "vitest/node";

interface Noted {
  spotcheckSources?: string[];
}

/** What a program may import or read from beside its script. Data and results are left out, since a job writes those. */
const CODE = /\.(py|sh|ya?ml|toml)$/;

export function noteSources({ meta }: TestContext["task"], ...paths: string[]): void {
  const noted = meta as Noted;
  noted.spotcheckSources = [...new Set([...(noted.spotcheckSources ?? []), ...paths.map((path) => resolve(path))])];
}

export function noteScript(task: TestContext["task"], entryPoint: string, sourceDir?: string): void {
  noteSources(task, resolve(sourceDir ?? ".", entryPoint), sourceDir ?? dirname(entryPoint));
}

export const hasNotedSources = ({ meta }: TestContext["task"]): boolean => "spotcheckSources" in meta;

/** The test files that ran this file, or a program that lies beside or above it. Nothing leaves the change to vitest. */
export function testsThatRan(changed: string, vitest: Vitest): string[] | undefined {
  const isPartOf = (source: string) => {
    const inside = relative(source, changed);
    return inside === "" || (CODE.test(changed) && !inside.split("/").some((name) => name.startsWith(".")));
  };
  const files = vitest.state.getTestModules().filter(({ children }) => {
    return [...children.allTests()].some((test) => (test.meta() as Noted).spotcheckSources?.some(isPartOf));
  });
  return files.length > 0 ? files.map(({ moduleId }) => moduleId) : undefined;
}
