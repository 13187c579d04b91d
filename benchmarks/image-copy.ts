import { randomBytes } from "node:crypto";
import { execa } from "execa";
import { openSession } from "spotcheck";
import { repositoryIn } from "../fixtures/images.ts";
import { type Bench, secondsOf } from "./measure.ts";

const COPY = `
  const session = await (await import("spotcheck")).openSession({ target: "aws", createRepositories: true });
  await session.imageFor(process.argv[1], "eu-west-1");
  console.log(Math.round((process.resourceUsage().maxRSS * 1024) / 1e6));`;

function* gibibyte(): Generator<Buffer> {
  for (let part = 0; part < 128; part++) yield randomBytes(2 ** 23);
}

/** Copies an image with a 1 GiB layer to another region twice, each time in a process of its own. */
export async function imageCopy({ python }: Bench): Promise<void> {
  const session = await openSession({ python });
  const home = await repositoryIn(session.clients.ecr, "large");
  await home.pushManifest(
    "manifest",
    { config: await home.pushBlob([Buffer.from("{}")]), layers: [await home.pushBlob(gibibyte())] },
    "v1",
  );
  for (const turn of ["first", "second"]) {
    const downloads = () => session.calls()["ecr:GetDownloadUrlForLayer"] ?? 0;
    const before = downloads();
    const copying = execa(process.execPath, ["--input-type=module", "-e", COPY, `${home.uri}:v1`], {
      env: session.environment,
    });
    const seconds = await secondsOf(() => copying);
    console.log(
      `${turn} copy: ${downloads() - before} blobs moved in ${seconds.toFixed(1)} s, peak ${(await copying).stdout} MB (target: under 300)`,
    );
  }
  await session.close();
}
