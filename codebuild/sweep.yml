# One stage of the sweep that batch.yml splits over its builds. STAGE is record, a shard such as 1/2, or merge.
version: 0.2

env:
  variables:
    REPORTS: reports
    # Markdown for a pull request. The page of the merged sweep is under .spotcheck.
    SPOTCHECK_SUMMARY: reports/summary.md
    # Put your own here. SWEEP_URI, an s3:// prefix for the builds to share, comes from the project.
    TRAIN: python3 fixtures/adjustable/train.py --files 4 --out {checkpoint_dir}
    SWEEP_SECONDS: "3000"

phases:
  install:
    runtime-versions:
      nodejs: 22
    commands:
      - npm ci
  build:
    commands:
      - |
        place="$SWEEP_URI/$CODEBUILD_RESOLVED_SOURCE_VERSION"
        case "$STAGE" in
          record) set -- --record "$place" ;;
          merge) set -- --merge "$place" --junit "$REPORTS/sweep.xml" ;;
          *) set -- --shard "$STAGE" --recording "$place" ;;
        esac
        npx spotcheck verify --max-seconds "$SWEEP_SECONDS" "$@" -- $TRAIN
    finally:
      # Only the merge writes a report, and a build must have something to keep.
      - mkdir -p "$REPORTS" && echo "$STAGE" > "$REPORTS/stage.txt"

reports:
  sweep:
    base-directory: reports
    files: ["*.xml"]
    file-format: JUNITXML

artifacts:
  files: [".spotcheck/**/*", "reports/*"]
