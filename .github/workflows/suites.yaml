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
  # Once for all rows. Where a row needs a runner of your own, so do its images.
  build:
    runs-on: ${{ vars.TESTBED_RUNNER || 'ubuntu-latest' }}
    environment: >-
      ${{ vars.TESTBED_RUNNER != '' && github.event_name == 'pull_request'
      && github.event.pull_request.head.repo.full_name != github.repository && 'fork-approval' || '' }}
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: kubeflow/trainer
          ref: v2.3.0
          path: project
          persist-credentials: false
      - uses: ./
        with:
          working-directory: project
          source: .
          build: ${{ inputs.matrix }}
          builds: builds

  suite:
    needs: build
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
      # The project under test. In a copy that is your own checkout, so drop this step and `project`, in both jobs.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          repository: kubeflow/trainer
          ref: v2.3.0
          path: project
          persist-credentials: false
      - uses: actions/setup-go@b7ad1dad31e06c5925ef5d2fc7ad053ef454303e # v7.0.0
        with:
          go-version-file: ${{ hashFiles('project/go.mod') && 'project/go.mod' || 'project/operator/go.mod' }} # or Grove's
          cache: false
      - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
        with:
          python-version: "3.12"
      - id: programs
        if: contains(matrix.needs, 'programs=')
        name: Install uv and skaffold, where the row needs them
        env:
          NEEDS: ${{ matrix.needs }}
        run: | # zizmor: ignore[github-env] the path is the runner's own
          wants() { grep -Eq "^programs=(.*,)?$1(,|$)" <<<"$NEEDS" && ! command -v "$1"; }
          if wants uv; then
            python -m pip install --quiet uv
          fi
          if wants skaffold; then
            mkdir -p "$RUNNER_TEMP/programs"
            release=https://storage.googleapis.com/skaffold/releases/v2.16.1
            curl -fsSL --retry 3 -o "$RUNNER_TEMP/programs/skaffold" "$release/skaffold-linux-$(go env GOARCH)"
            chmod +x "$RUNNER_TEMP/programs/skaffold"
            echo "$RUNNER_TEMP/programs" >>"$GITHUB_PATH"
          fi
      - uses: ./
        env:
          # It can only read, and only a row that asks for it gets it.
          GITHUB_TOKEN: ${{ contains(matrix.needs, 'GITHUB_TOKEN') && github.token || '' }}
        with:
          working-directory: project
          source: .
          builds: builds
          stack: ${{ matrix.stack }}
          set: ${{ matrix.set }}
          needs: ${{ matrix.needs }}
          command: ${{ matrix.command }}
