# Fails a merge request for what it slows, skips or removes, unless it brings an allowance (`gpuperf allow`).
# A scheduled pipeline adds main to the history, which is the gpuperf-history branch, and looks for a slow commit.
#
# The jobs that time run once the project's variable GPUPERF_RUNNER holds the tag of your GPU runners.
# The history needs "Allow Git push requests to the repository", under Settings, CI/CD, Job token permissions.
.gpuperf:
  image: python:3.12
  variables:
    GIT_SUBMODULE_STRATEGY: recursive
  before_script:
    - export HISTORY="$CI_REPOSITORY_URL#gpuperf-history"
    - cd .
    - pip install -e '.[perf]'

.gpuperf-request:
  extends: .gpuperf
  interruptible: true
  artifacts:
    when: always
    paths: [run.json, summary.md]
    reports:
      junit: junit.xml

.gpuperf-night:
  extends: .gpuperf
  needs: []
  artifacts:
    when: always
    paths: [run.json, trends.html]

gpuperf-count:
  extends: .gpuperf-request
  needs: []
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - >-
      pytest -m gpuperf --gpuperf-count --gpuperf-strict --gpuperf-baselines="$HISTORY"
      --gpuperf-json=run.json --gpuperf-markdown=summary.md --junitxml=junit.xml
  artifacts:
    expose_as: Kernel counts

gpuperf-time:
  extends: .gpuperf-request
  needs: [gpuperf-count]
  tags: [$GPUPERF_RUNNER]
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $GPUPERF_RUNNER
  script:
    - >-
      pytest -m gpuperf --gpuperf --gpuperf-strict --gpuperf-baselines="$HISTORY"
      --gpuperf-json=run.json --gpuperf-markdown=summary.md --junitxml=junit.xml
  artifacts:
    expose_as: Kernel times

gpuperf-night-count:
  extends: .gpuperf-night
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - export GPUPERF_MAIN_BRANCH="$CI_DEFAULT_BRANCH"
    - >-
      pytest -m gpuperf --gpuperf-count --gpuperf-fail-on=slower,incomparable,unmeasured,gone --gpuperf-run-prefix=main
      --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json || failed=1
    - gpuperf record run.json --history="$HISTORY" --push
    - gpuperf report --history="$HISTORY" --html=trends.html
    - if [ "$failed" ]; then gpuperf bisect --run=run.json; exit 1; fi

gpuperf-night-time:
  extends: .gpuperf-night
  tags: [$GPUPERF_RUNNER]
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH && $GPUPERF_RUNNER
  script:
    - export GPUPERF_MAIN_BRANCH="$CI_DEFAULT_BRANCH"
    - >-
      pytest -m gpuperf --gpuperf --gpuperf-fail-on=slower,incomparable,unmeasured,gone --gpuperf-run-prefix=main
      --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json || failed=1
    - gpuperf record run.json --history="$HISTORY" --push
    - gpuperf report --history="$HISTORY" --html=trends.html
    - if [ "$failed" ]; then gpuperf bisect --run=run.json; exit 1; fi
