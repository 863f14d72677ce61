# Fails a pull request for what it slows, skips or removes, unless it brings an allowance (`gpuperf allow`).
# A hint that names run.json needs that file: gh run download RUN_ID --name gpuperf-count, or gpuperf-run for times.
#
# The second job runs once the repository's variable GPUPERF_RUNNER holds the label of your GPU runners.
# WARNING: a pull request from a fork runs its own code on a self-hosted runner, and can edit this file. Require
# approval for all outside contributors (Settings, Actions, General), and use a runner that is wiped after each job.
name: Kernel gate
on: pull_request
permissions:
  contents: read
concurrency:
  group: kernel-gate-${{ github.ref }}
  cancel-in-progress: true
env:
  HISTORY: https://x-access-token:${{ github.token }}@%{host}/${{ github.repository }}.git#gpuperf-history
defaults:
  run:
    working-directory: %{folder}
jobs:
  count:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
      - run: >-
          pytest -m gpuperf %{count} --gpuperf-strict
          --gpuperf-baselines="$HISTORY" --gpuperf-json=run.json --gpuperf-markdown=summary.md
      - run: cat summary.md >> "$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() && hashFiles('%{prefix}summary.md') != '' }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: gpuperf-count
          path: |
            %{prefix}run.json
            %{prefix}summary.md
  time:
    needs: count
    if: ${{ vars.GPUPERF_RUNNER != '' }}
    runs-on: ${{ vars.GPUPERF_RUNNER }}
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: recursive
      - uses: actions/setup-python@v6
        with:
          python-version: "%{python}"
      - run: %{install}
%{download}      - run: >-
          pytest -m gpuperf %{time} --gpuperf-strict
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
