# Checks and previews each stack that a pull request affects. It runs the branch's code, so it can't write
# to the repository: comment.yaml posts the comments.
name: Keelson preview

on:
  pull_request:
    types: [opened, reopened, synchronize, edited] # a description may accept a risk

permissions:
  contents: read

concurrency:
  group: keelson-preview-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      stacks: ${{ steps.check.outputs.stacks }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # the trial merge, and the branch that it merges into
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - id: check
        run: .venv/bin/keelson pr check --fail-on="$FAIL_ON"
        env:
          FAIL_ON: ${{ vars.KEELSON_FAIL_ON }}

  preview:
    name: preview ${{ matrix.stack }}
    needs: check
    if: >-
      !cancelled()
      && vars.KEELSON_PREVIEW_ROLE != ''
      && github.event.pull_request.head.repo.full_name == github.repository
      && needs.check.outputs.stacks != '' && needs.check.outputs.stacks != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.check.outputs.stacks) }}
    # The branch's code gets to read the state, and so the CA keys. Someone must approve that.
    environment: keelson-preview
    permissions:
      actions: read # the environment's rules
      contents: read
      id-token: write
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - run: .venv/bin/keelson pr gate keelson-preview
        env:
          GITHUB_TOKEN: ${{ github.token }}
      - uses: pulumi/actions@v6 # with no command, it only installs the CLI
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.KEELSON_PREVIEW_ROLE }}
          aws-region: ${{ matrix.region }}
      - id: preview
        run: .venv/bin/keelson pr preview --stack="$STACK" --out="$RUNNER_TEMP/$KEY.json"
        env:
          STACK: ${{ matrix.stack }}
          KEY: ${{ matrix.key }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      - if: ${{ !cancelled() && steps.preview.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with:
          name: keelson-${{ matrix.key }}
          path: ${{ runner.temp }}/${{ matrix.key }}.json
          overwrite: true
          retention-days: 7
