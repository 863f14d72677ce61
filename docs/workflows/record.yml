# Adds each commit of main to the history, which is the gpuperf-history branch of this repository.
name: Kernel history
on:
  push:
    branches: [main]
permissions:
  contents: write
jobs:
  record:
    runs-on: [self-hosted, gpu]
    env:
      HISTORY: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}.git#gpuperf-history
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e '.[perf]'
      - run: >-
          pytest -m gpuperf --gpuperf --gpuperf-fail-on=none --gpuperf-run-prefix=main --gpuperf-baselines="$HISTORY"
          --gpuperf-json=run.json --gpuperf-markdown="$GITHUB_STEP_SUMMARY"
      # Also after a failed test, so that the other results are kept.
      - run: gpuperf record run.json --history="$HISTORY" --push
        if: ${{ !cancelled() && hashFiles('run.json') != '' }}
      - run: gpuperf report --history="$HISTORY" --html=trends.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-run
          path: |
            run.json
            trends.html
