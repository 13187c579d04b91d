import {
  DescribeImagesCommand,
  DescribeRepositoriesCommand,
  GetAuthorizationTokenCommand,
  paginateDescribeImages,
} from "@aws-sdk/client-ecr";
import { expect, test } from "spotcheck/vitest";
import { repositoryIn } from "../fixtures/images.ts";

test("ECR lists a region's own repositories", async ({ session }) => {
  const { ecr } = session.clients;
  const { uri } = await repositoryIn(ecr, "team/train");
  await repositoryIn(ecr, "theirs", { registryId: "111122223333" });
  await repositoryIn((await session.clientsIn("eu-west-1")).ecr, "away");

  expect((await ecr.send(new DescribeRepositoriesCommand())).repositories).toMatchObject([
    { repositoryUri: uri, repositoryArn: expect.stringMatching(/:repository\/team\/train$/) },
  ]);
  await expect(ecr.send(new DescribeRepositoriesCommand({ repositoryNames: ["away"] }))).rejects.toMatchObject({
    name: "RepositoryNotFoundException",
  });
});

test("ECR describes images by tag, by filter and page by page", async ({ session }) => {
  const { ecr } = session.clients;
  const repositoryName = "train";
  const repository = await repositoryIn(ecr, repositoryName);
  const tagged = await repository.pushImage("one", "v1");
  const untagged = await repository.pushImage("two");
  const describe = async (query: object) =>
    (await ecr.send(new DescribeImagesCommand({ repositoryName, ...query }))).imageDetails;

  expect(await describe({ imageIds: [{ imageTag: "v1" }] })).toMatchObject([
    { imageDigest: tagged.digest, imageTags: ["v1"], imageSizeInBytes: 15, imagePushedAt: expect.any(Date) },
  ]);
  expect(await describe({ filter: { tagStatus: "UNTAGGED" } })).toMatchObject([{ imageDigest: untagged.digest }]);
  await expect(describe({ imageIds: [{ imageTag: "v2" }] })).rejects.toMatchObject({ name: "ImageNotFoundException" });

  const pages = [];
  for await (const { imageDetails = [] } of paginateDescribeImages({ client: ecr, pageSize: 1 }, { repositoryName }))
    pages.push(imageDetails.map(({ imageDigest }) => imageDigest));
  expect(pages).toEqual([[tagged.digest], [untagged.digest]]);
});

test("ECR's login leads to this machine", async ({ session }) => {
  const { authorizationData = [] } = await session.clients.ecr.send(new GetAuthorizationTokenCommand());
  expect(atob(authorizationData[0]?.authorizationToken ?? "")).toMatch(/^AWS:./);
  expect(authorizationData[0]?.proxyEndpoint).toBe(session.environment.AWS_ENDPOINT_URL_ECR);
  expect(session.calls()).toEqual({ "ecr:GetAuthorizationToken": 1 });
});
