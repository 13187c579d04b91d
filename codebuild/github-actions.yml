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
      - run: npx vitest run suites/stages/resume

  sagemaker:
    if: github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 160
    permissions: { id-token: write, contents: read }
    env:
      SPOTCHECK_TARGET: aws
      SPOTCHECK_PYTHON: python3
      SPOTCHECK_IMAGE: ${{ vars.TRAINING_IMAGE }}
      SPOTCHECK_REGIONS: us-west-2,us-east-1,eu-west-1
      SPOTCHECK_CREATE_REPOSITORIES: "true"
      SPOTCHECK_RUN_ID: github-${{ github.run_id }}-${{ github.run_attempt }}
      STEP_SECONDS: "10"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with: { node-version: 22 }
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.SPOTCHECK_CALLER_ROLE }}
          role-duration-seconds: 10800
          aws-region: us-west-2
      - run: npm ci
      - run: npx vitest run suites/stages
        timeout-minutes: 140
      - if: always()
        run: npx spotcheck clean --run "$SPOTCHECK_RUN_ID"
