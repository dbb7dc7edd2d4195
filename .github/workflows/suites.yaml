# Runs the rows of `testbed matrix`, CPU and GPU alike.
name: Suites

on:
  workflow_call:
    inputs:
      matrix:
        type: string
        required: true

permissions: {}

jobs:
  suite:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(inputs.matrix) }}
    runs-on: ${{ matrix.runner }}
    # Give this environment required reviewers.
    environment: >-
      ${{ matrix.self_hosted && github.event_name == 'pull_request'
      && github.event.pull_request.head.repo.full_name != github.repository && 'fork-approval' || '' }}
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      # The project under test. In a copy that is your own checkout, so drop this step and `project` below.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: kubeflow/trainer
          ref: v2.3.0
          path: project
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: project/go.mod
          cache: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - uses: ./
        with:
          working-directory: project
          source: .
          stack: ${{ matrix.stack }}
          set: ${{ matrix.set }}
          command: ${{ matrix.command }}
