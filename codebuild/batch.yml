# Runs every stage suite on SageMaker and one sweep, each split over the builds of a batch. Start it with start-build-batch.
version: 0.2

batch:
  fast-fail: false
  build-graph:
    - identifier: shard_1
      buildspec: codebuild/batch.yml
      env: { variables: { SHARD: "1" } }
    - identifier: shard_2
      buildspec: codebuild/batch.yml
      env: { variables: { SHARD: "2" } }
    - identifier: sweep_record
      buildspec: codebuild/sweep.yml
      env: { variables: { STAGE: record } }
    # A shard that fails must not keep the merge from saying that it is missing.
    - identifier: sweep_1
      buildspec: codebuild/sweep.yml
      depend-on: [sweep_record]
      ignore-failure: true
      env: { variables: { STAGE: 1/2 } }
    - identifier: sweep_2
      buildspec: codebuild/sweep.yml
      depend-on: [sweep_record]
      ignore-failure: true
      env: { variables: { STAGE: 2/2 } }
    - identifier: sweep_merge
      buildspec: codebuild/sweep.yml
      depend-on: [sweep_1, sweep_2]
      env: { variables: { STAGE: merge } }

env:
  variables:
    REPORTS: reports
    # Markdown for a pull request. The page that links all the others is .spotcheck/index.html.
    SPOTCHECK_SUMMARY: reports/summary.md
    SPOTCHECK_REQUIRE_IMAGE: "true"
    # SPOTCHECK_IMAGE and SPOTCHECK_ROLE come from the project.
    SPOTCHECK_TARGET: aws
    SPOTCHECK_PYTHON: python3
    SPOTCHECK_REGIONS: us-west-2,us-east-1,eu-west-1
    SPOTCHECK_CREATE_REPOSITORIES: "true"
    SPOTCHECK_RETRY_SECONDS: "1200"
    SPOTCHECK_RETRY_PAUSE_SECONDS: "60"
    SPOTCHECK_PENDING_SECONDS: "600"
    SPOTCHECK_TIMEOUT_SECONDS: "2400"
    TEST_MINUTES: "140"
    SHARDS: "2"

phases:
  install:
    runtime-versions:
      nodejs: 22
    commands:
      - npm ci
  build:
    commands:
      # Ends before CodeBuild's own timeout, which would skip `finally`.
      - >-
        timeout "${TEST_MINUTES}m" npx vitest run suites/stages --shard="$SHARD/$SHARDS"
        --reporter=default --reporter=junit --outputFile.junit="$REPORTS/shard-$SHARD.xml"
    finally:
      - npx spotcheck clean --run "$CODEBUILD_BUILD_ID"

reports:
  shard:
    base-directory: reports
    files: ["*.xml"]
    file-format: JUNITXML

artifacts:
  files: [".spotcheck/**/*", "reports/*"]
