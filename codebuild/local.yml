# Tests an image in containers on the build machine. The project needs privilegedMode.
version: 0.2

env:
  variables:
    REPORTS: reports
    # Markdown for a pull request. The page that links all the others is .spotcheck/index.html.
    SPOTCHECK_SUMMARY: reports/summary.md
    SPOTCHECK_REQUIRE_IMAGE: "true"
    SPOTCHECK_PYTHON: python3
    SPOTCHECK_IMAGES: "*=spotcheck-training"
    TEST_MINUTES: "40"

phases:
  install:
    runtime-versions:
      nodejs: 22
    commands:
      - npm ci
  pre_build:
    commands:
      - docker build --tag spotcheck-training containers/training
  build:
    commands:
      # Ends before CodeBuild's own timeout, which would skip `finally`.
      - >-
        timeout "${TEST_MINUTES}m" npx vitest run suites/stages/resume
        --reporter=default --reporter=junit --outputFile.junit="$REPORTS/local.xml"
    finally:
      - npx spotcheck clean --run "$CODEBUILD_BUILD_ID"

reports:
  local:
    base-directory: reports
    files: ["*.xml"]
    file-format: JUNITXML

artifacts:
  files: [".spotcheck/**/*", "reports/*"]
