import { randomBytes } from "node:crypto";
import { BatchGetImageCommand } from "@aws-sdk/client-ecr";
import type { Session } from "spotcheck";
import { describe, expect } from "spotcheck/vitest";
import { repositoryIn } from "../fixtures/images.ts";
import { test } from "../fixtures/programs.ts";

const AWAY = "eu-west-1";
const layersMoved = (session: Session) => session.calls()["ecr:GetDownloadUrlForLayer"] ?? 0;

async function digestAway(session: Session, repositoryName: string, id: object) {
  const { images } = await (await session.clientsIn(AWAY)).ecr.send(
    new BatchGetImageCommand({ repositoryName, imageIds: [id] }),
  );
  return images?.[0]?.imageId?.imageDigest;
}

test("an image is used as it is at home, and elsewhere only its missing layers are copied", async ({
  session,
  imageFor,
}) => {
  const home = await repositoryIn(session.clients.ecr, "team/train", { registryId: "111122223333" });
  const away = await repositoryIn((await session.clientsIn(AWAY)).ecr, "team/train");
  const large = await home.pushBlob([randomBytes(6 * 2 ** 20), randomBytes(5 * 2 ** 20)]);
  const first = await home.pushManifest(
    "manifest",
    { config: await home.pushBlob([Buffer.from("1")]), layers: [large] },
    "v1",
  );
  await home.pushManifest("manifest", { config: await home.pushBlob([Buffer.from("2")]), layers: [large] }, "v2");

  expect(await imageFor(`${home.uri}:v1`, session.region)).toBe(`${home.uri}:v1`);
  expect(await imageFor(`${home.uri}:v1`, AWAY)).toBe(`${away.uri}:v1`);
  expect(await digestAway(session, "team/train", { imageTag: "v1" })).toBe(first.digest);
  await imageFor(`${home.uri}:v1`, AWAY);
  expect(layersMoved(session)).toBe(2);
  await imageFor(`${home.uri}:v2`, AWAY);
  expect(layersMoved(session)).toBe(3);
});

test.for([{}, { imageTagMutability: "IMMUTABLE" }] as const)(
  "a tag that names other content stays, and the copy is named by its digest (%j)",
  async (options, { session, imageFor }) => {
    const home = await repositoryIn(session.clients.ecr, "train");
    const away = await repositoryIn((await session.clientsIn(AWAY)).ecr, "train", options);
    const { digest } = await home.pushImage("new", "v1");
    const theirs = await away.pushImage("old", "v1");

    for (const name of [":v1", ":v1", `:v1@${digest}`])
      expect(await imageFor(home.uri + name, AWAY)).toBe(`${away.uri}@${digest}`);
    expect(await digestAway(session, "train", { imageTag: "v1" })).toBe(theirs.digest);
    expect(await digestAway(session, "train", { imageDigest: digest })).toBe(digest);
    expect(layersMoved(session)).toBe(2);
  },
);

test("a missing image or target repository is named", async ({ session, imageFor }) => {
  const home = await repositoryIn(session.clients.ecr, "train");
  await home.pushImage("a", "v1");
  await expect(imageFor(`${home.uri}:v2`, AWAY)).rejects.toThrow("train:v2 does not exist");
  await expect(imageFor(`${home.uri}:v1`, AWAY)).rejects.toThrow("no ECR repository train in eu-west-1");
});

describe("when repositories may be created", () => {
  test.override({
    settings: { createRepositories: true },
    scenario: { lostReplies: [{ operation: "UploadLayerPart", region: AWAY }] },
  });

  test("racing tests copy a multi-architecture index whole, by tag or digest, through a lost reply", async ({
    session,
    imageFor,
  }) => {
    const home = await repositoryIn(session.clients.ecr, "train");
    const manifests = [await home.pushImage("amd64"), await home.pushImage("arm64")];
    const { digest } = await home.pushManifest("index", { manifests }, "v1");

    const uris = await Promise.all([":v1", ":v1", `@${digest}`].map((name) => imageFor(home.uri + name, AWAY)));
    expect(uris.map((uri) => uri.split(`${AWAY}.amazonaws.com/`)[1])).toEqual([
      "train:v1",
      "train:v1",
      `train@${digest}`,
    ]);
    expect(await digestAway(session, "train", { imageTag: "v1" })).toBe(digest);
    for (const child of manifests)
      expect(await digestAway(session, "train", { imageDigest: child.digest })).toBe(child.digest);
  });
});

test("the cloud refuses a job whose image or bucket is in another region", async ({
  program,
  launch,
  upload,
  folder,
}) => {
  await expect(
    (await program("", { image: `123456789012.dkr.ecr.${AWAY}.amazonaws.com/train:v1` })).fit(),
  ).rejects.toThrow("image in the region us-west-2");
  const code = await folder({ "train.py": "" });
  const launching = launch(
    { entryPoint: `${code}/train.py` },
    { regions: [AWAY], inputs: { data: await upload(code) } },
  );
  await expect(launching).rejects.toThrow("is in us-west-2. It must be in the job's region");
});
