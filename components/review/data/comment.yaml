# Keeps one comment for each stack on a pull request: when preview.yaml starts, and again when it ends.
# It can write, so it runs only the default branch's code. Never check out the pull request here.
name: Keelson comment

on:
  workflow_run:
    workflows: [Keelson preview]
    types: [requested, completed]

permissions: {}

# Each run posts all that is known of its commit, so it doesn't matter which of two is dropped.
concurrency:
  group: keelson-comment-${{ github.event.workflow_run.id }}

jobs:
  comment:
    if: github.event.workflow_run.event == 'pull_request'
    permissions:
      actions: read
      contents: read
      pull-requests: write
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - if: github.event.workflow_run.head_repository.full_name == github.repository
        uses: actions/download-artifact@v4
        with:
          run-id: ${{ github.event.workflow_run.id }}
          github-token: ${{ github.token }}
          pattern: keelson-*
          merge-multiple: true
          path: ${{ runner.temp }}/previews
      - run: .venv/bin/keelson pr comment --previews="$RUNNER_TEMP/previews"
        env:
          GITHUB_TOKEN: ${{ github.token }}
