# Each night, reports what differs from each stack's config. It changes nothing.
name: Keelson drift

on:
  schedule:
    - cron: "17 4 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  stacks:
    if: vars.KEELSON_DRIFT_ROLE != '' && github.ref == 'refs/heads/main'
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    outputs:
      stacks: ${{ steps.list.outputs.stacks }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - id: list
        run: .venv/bin/keelson pr stacks

  drift:
    name: drift ${{ matrix.stack }}
    needs: stacks
    if: needs.stacks.outputs.stacks != '[]'
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.stacks.outputs.stacks) }}
    environment: keelson-drift
    permissions:
      contents: read
      id-token: write
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install --quiet -r requirements.txt
      - uses: pulumi/actions@v6 # with no command, it only installs the CLI
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.KEELSON_DRIFT_ROLE }}
          aws-region: ${{ matrix.region }}
      - run: .venv/bin/keelson pr drift --stack="$STACK"
        env:
          STACK: ${{ matrix.stack }}
          PULUMI_BACKEND_URL: ${{ vars.PULUMI_BACKEND_URL }}
          PULUMI_ACCESS_TOKEN: ${{ secrets.PULUMI_ACCESS_TOKEN }}
          PULUMI_CONFIG_PASSPHRASE: ${{ secrets.PULUMI_CONFIG_PASSPHRASE }}
