# Fails a pull request that is slower than main was where it branched.
name: Kernel gate
on: pull_request
permissions:
  contents: read
concurrency:
  group: kernel-gate-${{ github.ref }}
  cancel-in-progress: true
jobs:
  gate:
    runs-on: [self-hosted, gpu]
    env:
      HISTORY: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}.git#gpuperf-history
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # A race needs the baseline's commit.
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e '.[perf]' # Editable, or the old commit cannot be raced.
      - run: >-
          pytest -m gpuperf --gpuperf --gpuperf-strict --gpuperf-baselines="$HISTORY"
          --gpuperf-json=run.json --gpuperf-markdown="$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-run
          path: run.json
