// @module-tag containers

import { openSession } from "spotcheck";
import { expect } from "spotcheck/vitest";
import { test } from "../../fixtures/programs.ts";

test("a job's data and model go through MinIO in a container", async ({ folder, scratch, machine }) => {
  const session = await openSession({
    s3Source: "container",
    minioImage: "spotcheck-minio",
    python: machine.python,
    evidenceDir: scratch,
  });
  try {
    const code = await folder({
      "train.py":
        "import os, shutil; shutil.copy(os.environ['SM_CHANNEL_DATA'] + '/train.py', os.environ['SM_MODEL_DIR'])",
    });
    const run = await session.estimator({ entryPoint: `${code}/train.py` }).fit({ data: await session.upload(code) });
    expect(await session.download(run.description.ModelArtifacts?.S3ModelArtifacts ?? "", scratch)).toEqual([
      "model.tar.gz",
    ]);
  } finally {
    await session.close();
  }
});
