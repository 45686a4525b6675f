# Gates the entries that a pull request changes, in this repository or in any that calls it.
# docs/ci.md describes it, and entries.yml is a caller.
name: gate

# The settings are inputs, because repository variables don't reach pull requests from forks.
on:
  workflow_call:
    inputs:
      suite-repository:
        description: The repository to install sutro-check from, as OWNER/NAME.
        type: string
        required: true
      suite-ref:
        description: Its branch, tag or commit. Never one that the pull request controls.
        type: string
        required: true
      skip:
        description: Folders that are not to be judged, one pattern on each line.
        type: string
        default: ""
      gpu-runner:
        description: Whether there is a self-hosted GPU runner. Every entry with a `gpu` must then pass on it.
        type: boolean
        default: false

# These jobs run a stranger's code: no secrets, no cache, and a token that can only read.
permissions:
  contents: read

env:
  SEEDS_FROM: ${{ github.sha }} # the merge commit, which the author can't choose
  SUTRO_SKIP: ${{ inputs.skip }}
  SUTRO_GPU_RUNNER: ${{ inputs.gpu-runner }}

jobs:
  cpu:
    runs-on: ubuntu-latest
    timeout-minutes: 360
    outputs:
      needs_gpu: ${{ steps.gate.outputs.needs_gpu }}
    steps:
      - &check-out-the-suite
        name: Check out the suite
        uses: actions/checkout@v7
        with:
          repository: ${{ inputs.suite-repository }}
          ref: ${{ inputs.suite-ref }}
          path: suite
          persist-credentials: false
      - &check-out-the-entries
        name: Check out the entries, from the pull request's merge commit
        uses: actions/checkout@v7
        with:
          path: entries
          fetch-depth: 2
          persist-credentials: false
      - &set-up-python
        uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install the suite
        run: |
          python -m venv venv
          venv/bin/pip install --quiet --constraint suite/constraints.txt ./suite
      - name: Survey
        id: survey
        run: venv/bin/python -P -m sutro_check.pull_request entries HEAD^1 --survey
      - name: Install CPU torch and Triton
        if: steps.survey.outputs.needs_torch == 'true'
        run: |
          venv/bin/pip install --quiet --constraint suite/constraints.txt --no-deps \
            --index-url https://download.pytorch.org/whl/cpu torch
          venv/bin/pip install --quiet --constraint suite/constraints.txt './suite[gpu]'
      - name: Gate
        id: gate
        run: venv/bin/python -P -m sutro_check.pull_request entries HEAD^1

  gpu:
    # Only the commit decides whether this job is needed, so no later event can skip it.
    if: inputs.gpu-runner && needs.cpu.outputs.needs_gpu == 'true'
    needs: cpu
    environment: gpu # its required reviewers approve each run, having read the code
    runs-on: [self-hosted, linux, gpu]
    timeout-minutes: 360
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
