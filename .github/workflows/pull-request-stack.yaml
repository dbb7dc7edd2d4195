# A stack for each pull request. It lasts across jobs only if TESTBED_RUNNER names one self-hosted machine.
# One that is closed with a conflict starts no workflow, so sweep.yaml removes its stack.
name: Pull request stack

on:
  pull_request:
    types: [opened, reopened, synchronize, closed]

permissions: {}

# Runs of one pull request take turns, and none is cut off.
concurrency:
  group: stack-${{ github.event.pull_request.number }}
  cancel-in-progress: false

env:
  STACK: cpu-default
  NUMBER: ${{ github.event.pull_request.number }}

jobs:
  up:
    if: github.event.action != 'closed'
    runs-on: ${{ vars.TESTBED_RUNNER || 'ubuntu-latest' }}
    environment: >-
      ${{ vars.TESTBED_RUNNER != ''
      && github.event.pull_request.head.repo.full_name != github.repository && 'fork-approval' || '' }}
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./
      # In a copy, add --source . to test the pull request's own code.
      - id: up
        name: Make or update the stack
        run: exec testbed up "$STACK" --name "pr-$NUMBER-$STACK" --set ttl=3d --replace
      - id: diagnose
        if: failure() && steps.up.outcome == 'failure'
        run: testbed diagnose "pr-$NUMBER-$STACK" --output "$RUNNER_TEMP/diagnostics"
      - if: failure() && steps.diagnose.outcome == 'success'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7
        with:
          name: diagnostics-${{ github.run_attempt }}
          path: ${{ runner.temp }}/diagnostics

  down:
    if: github.event.action == 'closed' && vars.TESTBED_RUNNER != ''
    runs-on: ${{ vars.TESTBED_RUNNER }}
    timeout-minutes: 15
    permissions:
      contents: read
    steps:
      # The default branch, so that closing runs none of a fork's code and needs no approval.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: ${{ github.event.repository.default_branch }}
          persist-credentials: false
      - uses: ./
      - id: down
        name: Remove the stack
        run: testbed down "pr-$NUMBER-$STACK"
