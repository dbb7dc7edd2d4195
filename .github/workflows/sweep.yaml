# Removes what has expired on the self-hosted runner. A hosted runner keeps nothing.
name: Sweep

on:
  schedule:
    - cron: 41 * * * *
  workflow_dispatch:

permissions: {}

concurrency: sweep

jobs:
  sweep:
    if: vars.TESTBED_RUNNER != ''
    runs-on: ${{ vars.TESTBED_RUNNER }}
    timeout-minutes: 20
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./
      - id: sweep
        run: testbed sweep
