# Gates this repository's entries with the suite of the base branch. docs/ci.md describes it.
name: entries

on: pull_request

permissions:
  contents: read

jobs:
  gate:
    uses: ./.github/workflows/gate.yml
    with:
      suite-repository: ${{ github.repository }}
      suite-ref: ${{ github.base_ref }}
      gpu-runner: false
      # The template and the tests' samples have manifests, and are not entries.
      skip: |
        src
        test_*
