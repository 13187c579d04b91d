# Tests an image on SageMaker's CPU instances.
version: 0.2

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
        timeout "${TEST_MINUTES}m" npx vitest run suites/stages/resume
        --reporter=default --reporter=junit --outputFile.junit="$REPORTS/sagemaker.xml"
    finally:
      - npx spotcheck clean --run "$CODEBUILD_BUILD_ID"

reports:
  sagemaker:
    base-directory: reports
    files: ["*.xml"]
    file-format: JUNITXML

artifacts:
  files: [".spotcheck/**/*", "reports/*"]
