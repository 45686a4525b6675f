# Gates the entries that a pull request changes. docs/ci.md says how to set it up.
name: gate

on:
  pull_request:
    types: [opened, reopened, synchronize, labeled]

# These jobs run a stranger's code: no secrets, no cache, and a token that can only read.
permissions:
  contents: read

env:
  SEEDS_FROM: ${{ vars.SUTRO_FRESH_SEEDS == 'true' && github.sha || '' }}

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    outputs:
      needs_gpu: ${{ steps.gate.outputs.needs_gpu }}
    steps:
      - &check-out-the-suite
        name: Check out the suite, from the base branch
        uses: actions/checkout@v4
        with:
          ref: ${{ github.base_ref }}
          path: suite
          persist-credentials: false
      - &check-out-the-entries
        name: Check out the entries, from the pull request's merge commit
        uses: actions/checkout@v4
        with:
          path: entries
          fetch-depth: 2
          persist-credentials: false
      - &set-up-python
        uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install the suite
        run: |
          python -m venv venv
          venv/bin/pip install --quiet --constraint suite/constraints.txt ./suite
      - name: Gate
        id: gate
        run: venv/bin/python -P -m sutro_check.pull_request entries HEAD^1

  gpu:
    # The label must be put on again after each push, so a maintainer has seen the code that runs.
    if: vars.SUTRO_GPU_RUNNER == 'true' && github.event.label.name == 'run-gpu'
    needs: cpu
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 120
    steps:
      - *check-out-the-suite
      - *check-out-the-entries
      - *set-up-python
      - name: Install the suite
        run: |
          python -m venv --clear venv
          venv/bin/pip install --quiet --constraint suite/constraints.txt './suite[gpu]'
      - name: Gate
        run: venv/bin/python -P -m sutro_check.pull_request entries HEAD^1 --require-gpu

  # The one check to require. GitHub counts a skipped job as passed, so this always runs.
  verdict:
    if: always()
    needs: [cpu, gpu]
    runs-on: ubuntu-latest
    steps:
      - name: Decide
        env:
          CPU: ${{ needs.cpu.result }}
          GPU: ${{ needs.gpu.result }}
          NEEDS_GPU: ${{ needs.cpu.outputs.needs_gpu }}
        run: |
          case "$CPU $GPU $NEEDS_GPU" in
            "success success "* | "success skipped false") echo "Every changed entry passes." ;;
            "success skipped true") echo "::error::An entry needs the GPU job."; exit 1 ;;
            *) echo "::error::The gate did not pass; see its summary."; exit 1 ;;
          esac
