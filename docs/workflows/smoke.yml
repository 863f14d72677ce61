# Any runner. Each benchmark runs once, with its assertions, and nothing is timed.
name: Kernel smoke test
on: [push, pull_request]
permissions:
  contents: read
defaults:
  run:
    working-directory: .
jobs:
  smoke:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -e '.[perf]'
      - run: pytest -m gpuperf --benchmark-disable
