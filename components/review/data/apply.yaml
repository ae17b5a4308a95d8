# Runs `pulumi up` for each stack that a merge affects, in the order of their `workflow.after`.
# A wave starts only if every stack of the one before was applied, and passed `keelson verify` if any waits for it.
name: Keelson apply

on:
  push:
    branches: [main]
  workflow_dispatch:
    inputs:
      stack:
        description: The stack to apply. Leave it empty for all.
        type: string

permissions:
  contents: read

# The workflow has no concurrency group: GitHub keeps one waiting run in each, and the stacks of a run that
# it dropped would never be applied.
jobs:
  stacks:
    if: (vars.KEELSON_APPLY_ROLE != '' || vars.KEELSON_APPLY == 'on') && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      wave1: ${{ steps.list.outputs.wave1 }}
      wave2: ${{ steps.list.outputs.wave2 }}
      wave3: ${{ steps.list.outputs.wave3 }}
      wave4: ${{ steps.list.outputs.wave4 }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # a push may hold any number of commits
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - id: list
        run: .venv/bin/keelson pr stacks --since="$SINCE" --only="$ONLY"
        env:
          SINCE: ${{ github.event.before }}
          ONLY: ${{ inputs.stack }}

  wave1:
    name: apply ${{ matrix.stack }}
    needs: stacks
    if: needs.stacks.outputs.wave1 != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.stacks.outputs.wave1) }}
    concurrency: &one-at-a-time
      group: keelson-apply-${{ matrix.key }}
      cancel-in-progress: false
    environment: ${{ matrix.environment }}
    permissions: &aws
      contents: read
      id-token: write
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps: &apply
      - uses: actions/checkout@v4
        with:
          # The branch as it is now, not as it was pushed: this job may stand in for a newer one.
          ref: ${{ github.ref }}
          fetch-depth: 0
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - uses: pulumi/actions@v6 # with no command, it only installs the CLI
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.KEELSON_APPLY_ROLE }}
          aws-region: ${{ matrix.region }}
          role-duration-seconds: 21600 # a roll can outlast the default hour
      - run: .venv/bin/keelson pr apply --stack="$STACK" --planned="$GITHUB_SHA"
        env: &pulumi
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
      - if: matrix.verify
        run: .venv/bin/keelson verify --stack="$STACK"
        env: *pulumi

  wave2:
    name: apply ${{ matrix.stack }}
    needs: [stacks, wave1]
    if: needs.stacks.outputs.wave2 != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.stacks.outputs.wave2) }}
    concurrency: *one-at-a-time
    environment: ${{ matrix.environment }}
    permissions: *aws
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps: *apply

  wave3:
    name: apply ${{ matrix.stack }}
    needs: [stacks, wave1, wave2]
    if: needs.stacks.outputs.wave3 != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.stacks.outputs.wave3) }}
    concurrency: *one-at-a-time
    environment: ${{ matrix.environment }}
    permissions: *aws
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps: *apply

  wave4:
    name: apply ${{ matrix.stack }}
    needs: [stacks, wave1, wave2, wave3]
    if: needs.stacks.outputs.wave4 != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.stacks.outputs.wave4) }}
    concurrency: *one-at-a-time
    environment: ${{ matrix.environment }}
    permissions: *aws
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    steps: *apply
