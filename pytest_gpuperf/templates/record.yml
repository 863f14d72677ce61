# Adds main to the history each night. That is the gpuperf-history branch of this repository.
# It is red for as long as main is slower than anybody has allowed, and then looks for the commit.
name: Kernel history
on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: write
env:
  HISTORY: https://x-access-token:${{ github.token }}@%{host}/${{ github.repository }}.git#gpuperf-history
  GPUPERF_MAIN_BRANCH: %{branch}
defaults:
  run:
    working-directory: %{folder}
jobs:
  count:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          ref: %{branch}
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
      - id: run
        run: >-
          pytest -m gpuperf %{count} --gpuperf-fail-on=slower,incomparable,unmeasured,gone --gpuperf-run-prefix=main
          --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json --gpuperf-markdown="$GITHUB_STEP_SUMMARY"
      - run: gpuperf record run.json --history="$HISTORY" --push
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - run: gpuperf report --history="$HISTORY" --html=trends.html
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - run: gpuperf bisect --run=run.json 2>&1 | tee bisect.txt
        if: ${{ !cancelled() && steps.run.outcome == 'failure' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-count
          path: |
            %{prefix}run.json
            %{prefix}trends.html
            %{prefix}bisect.txt
  time:
    if: ${{ vars.GPUPERF_RUNNER != '' }}
    runs-on: ${{ vars.GPUPERF_RUNNER }}
    steps:
      - uses: actions/checkout@v5
        with:
          ref: %{branch}
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
      - id: run
        run: >-
          pytest -m gpuperf --gpuperf --gpuperf-fail-on=slower,incomparable,unmeasured,gone --gpuperf-run-prefix=main
          --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json --gpuperf-markdown="$GITHUB_STEP_SUMMARY"
      - run: gpuperf record run.json --history="$HISTORY" --push
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - run: gpuperf report --history="$HISTORY" --html=trends.html
        if: ${{ !cancelled() && hashFiles('%{prefix}run.json') != '' }}
      - run: gpuperf bisect --run=run.json 2>&1 | tee bisect.txt
        if: ${{ !cancelled() && steps.run.outcome == 'failure' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-run
          path: |
            %{prefix}run.json
            %{prefix}trends.html
            %{prefix}bisect.txt
