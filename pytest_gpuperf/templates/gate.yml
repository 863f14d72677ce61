# Fails a pull request for what it slows, skips or removes, unless it brings an allowance (`gpuperf allow`).
# A hint that names run.json needs that file: gh run download RUN_ID --name gpuperf-run
#
# WARNING: a pull request from a fork runs its own code on your self-hosted runner, and can edit this file. Require
# approval for all outside contributors (Settings, Actions, General), and use a runner that is wiped after each job.
name: Kernel gate
on: pull_request
permissions:
  contents: read
concurrency:
  group: kernel-gate-${{ github.ref }}
  cancel-in-progress: true
defaults:
  run:
    working-directory: %{folder}
jobs:
  gate:
    runs-on: [self-hosted, gpu]
    env:
      HISTORY: https://x-access-token:${{ github.token }}@github.com/${{ github.repository }}.git#gpuperf-history
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2147483647 # All of this branch, which races need. 0 would fetch the history branch too.
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
      - run: >-
          pytest -m gpuperf --gpuperf --gpuperf-strict --gpuperf-fail-on=slower,unmeasured,gone
          --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json --gpuperf-markdown=summary.md
      - run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() && hashFiles('%{prefix}summary.md') != '' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-run
          path: |
            %{prefix}run.json
            %{prefix}summary.md
