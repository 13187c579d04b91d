# The same stages in GitHub Actions. Copy this to .github/workflows/spotcheck.yml.
name: spotcheck
on: [pull_request, workflow_dispatch]

jobs:
  local:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    env:
      SPOTCHECK_PYTHON: python3
      SPOTCHECK_REQUIRE_IMAGE: "true"
      SPOTCHECK_IMAGES: "*=spotcheck-training"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: npm ci
      - run: docker build --tag spotcheck-training containers/training
      - run: >-
          SPOTCHECK_SUMMARY="$GITHUB_STEP_SUMMARY" npx vitest run suites/stages/resume
          --reporter=default --reporter=junit --outputFile.junit=reports/local.xml
      # In the artifact, .spotcheck/index.html links all the pages.
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: local
          path: |
            .spotcheck
            reports
          include-hidden-files: true

  sagemaker:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 75
    permissions: { id-token: write, contents: read }
    env:
      SPOTCHECK_TARGET: aws
      SPOTCHECK_PYTHON: python3
      SPOTCHECK_IMAGE: ${{ vars.TRAINING_IMAGE }}
      SPOTCHECK_ROLE: ${{ vars.SPOTCHECK_JOB_ROLE }}
      SPOTCHECK_REGIONS: us-west-2,us-east-1,eu-west-1
      SPOTCHECK_CREATE_REPOSITORIES: "true"
      SPOTCHECK_RUN_ID: github-${{ github.run_id }}-${{ github.run_attempt }}
      # A role's session lasts an hour unless the role allows more, and these keep a launch inside that.
      SPOTCHECK_RETRY_SECONDS: "300"
      SPOTCHECK_RETRY_PAUSE_SECONDS: "60"
      SPOTCHECK_PENDING_SECONDS: "240"
      SPOTCHECK_TIMEOUT_SECONDS: "1080"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - run: npm ci
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.SPOTCHECK_CALLER_ROLE }}
          aws-region: us-west-2
      - run: >-
          SPOTCHECK_SUMMARY="$GITHUB_STEP_SUMMARY" npx vitest run suites/stages
          --reporter=default --reporter=junit --outputFile.junit=reports/sagemaker.xml
        timeout-minutes: 58
      # The first session may be about to end.
      - if: always()
        uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.SPOTCHECK_CALLER_ROLE }}
          aws-region: us-west-2
          unset-current-credentials: true
      - if: always()
        run: npx spotcheck clean --run "$SPOTCHECK_RUN_ID"
      # In the artifact, .spotcheck/index.html links all the pages.
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: sagemaker
          path: |
            .spotcheck
            reports
          include-hidden-files: true
