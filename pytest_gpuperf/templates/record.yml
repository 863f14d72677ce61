# Adds each commit of main to the history, which is the gpuperf-history branch of this repository.
# It is red for as long as main is slower than anybody has allowed.
name: Kernel history
on:
  push:
    branches: [%{branch}]
permissions:
  contents: write
defaults:
  run:
    working-directory: %{folder}
jobs:
  record:
    runs-on: [self-hosted, gpu]
    env:
      HISTORY: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}.git#gpuperf-history
      GPUPERF_MAIN_BRANCH: ${{ github.ref_name }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2147483647 # All of this branch, which races need. 0 would fetch the history branch too.
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
      - run: >-
          pytest -m gpuperf --gpuperf --gpuperf-fail-on=slower,incomparable,unmeasured,gone --gpuperf-run-prefix=main
          --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json --gpuperf-markdown="$GITHUB_STEP_SUMMARY"
      - run: gpuperf record run.json --history="$HISTORY" --push
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - run: gpuperf report --history="$HISTORY" --html=trends.html
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-run
          path: |
            %{prefix}run.json
            %{prefix}trends.html
