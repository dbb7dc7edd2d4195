name: testbed
description: Run a command in a throw-away Kubernetes test environment, and always remove it.

inputs:
  stack:
    description: The stack, such as cpu-default or gpu-kai.
    default: cpu-default
  command:
    description: The Bash command to run in the environment. With none, the action only installs `testbed`.
    default: ""
  source:
    description: A checkout to build and test, a release or a git ref.
    default: ""
  set:
    description: Settings to override, one KEY=VALUE a line.
    default: ""
  needs:
    description: What the command needs of the machine, one KEY=VALUE a line. A machine without it is refused at once.
    default: ""
  stacks:
    description: A folder of your own stack files.
    default: ""
  build:
    description: >-
      With `true`, build the stack's images and upload them for later jobs. With the output of `testbed matrix`, build
      those of all its rows.
    default: ""
  builds:
    description: The name of the artifact that holds the images. A job that runs a command takes them from it.
    default: ""
  working-directory:
    description: Where the command runs, and where `source` and `stacks` start from.
    default: .

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.12"
        # Anywhere but on GitHub's own runners, this Python finds its library only through the environment.
        update-environment: ${{ runner.environment != 'github-hosted' }}

    - id: install
      name: Install testbed
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: | # zizmor: ignore[github-env] the path is the runner's own
        place=$RUNNER_TEMP/testbed
        "$PYTHON" -m venv "$place/venv"
        "$place/venv/bin/pip" install --quiet --editable "$GITHUB_ACTION_PATH" # so that `diff` sees its repository
        mkdir -p "$place/bin"
        ln -sf "$place/venv/bin/testbed" "$place/bin/"
        echo "$place/bin" >>"$GITHUB_PATH"
        echo "pins=$(git hash-object "$GITHUB_ACTION_PATH/testbed/config/pins.py")" >>"$GITHUB_OUTPUT"
        echo "name=job-$GITHUB_RUN_ID-$RANDOM$RANDOM" >>"$GITHUB_OUTPUT"

    # A self-hosted runner keeps its home between jobs.
    - if: runner.environment == 'github-hosted'
      uses: actions/cache@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: testbed-${{ runner.os }}-${{ runner.arch }}-${{ steps.install.outputs.pins }}-${{ github.job }}
        path: |
          ~/.testbed/bin
          ~/.testbed/tools
          ~/.testbed/pulumi/plugins

    # Its checksum comes from GitHub's API, whose anonymous quota a shared address exhausts. No command gets this token.
    - if: inputs.command == '' && inputs.build == ''
      name: Install kwokctl, for `testbed check`
      shell: bash
      env:
        GITHUB_TOKEN: ${{ github.token }}
      run: |
        "$RUNNER_TEMP/testbed/venv/bin/python" -c 'from testbed.sources import releases; releases.ensure("kwokctl")'

    # Every run may read the layers that the default branch has kept. No pull request writes any.
    - if: inputs.build != ''
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: testbed-layers-${{ runner.arch }}-${{ inputs.builds }}-${{ github.run_id }}
        restore-keys: testbed-layers-${{ runner.arch }}-${{ inputs.builds }}-
        path: ${{ runner.temp }}/testbed-layers

    - id: build
      if: inputs.build != ''
      name: Build the images
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        NAME: ${{ steps.install.outputs.name }}
        BUILD: ${{ inputs.build }}
        STACK: ${{ inputs.stack }}
        SOURCE: ${{ inputs.source }}
        SET: ${{ inputs.set }}
        STACKS: ${{ inputs.stacks }}
      run: |
        flags=("--output=$RUNNER_TEMP/testbed-builds" "--cache=$RUNNER_TEMP/testbed-layers" "--source=$SOURCE")
        while read -r line; do
          [[ -z ${line//[[:space:]]/} ]] || flags+=("--set=$line")
        done <<<"$SET"
        if [[ $BUILD == true ]]; then flags+=(-- "$STACK"); else flags+=("--matrix=$BUILD"); fi
        # Docker's own builder cannot export its layers on the classic image store.
        docker buildx create --name "$NAME"
        trap 'docker buildx rm "$NAME"' EXIT
        BUILDX_BUILDER=$NAME testbed build ${STACKS:+"--stacks=$STACKS"} "${flags[@]}"
        touch "$RUNNER_TEMP/testbed-builds/done" # an artifact cannot be empty

    - if: inputs.build != '' && github.ref_name == github.event.repository.default_branch && contains(fromJSON('["push", "schedule", "workflow_dispatch"]'), github.event_name)
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: testbed-layers-${{ runner.arch }}-${{ inputs.builds }}-${{ github.run_id }}
        path: ${{ runner.temp }}/testbed-layers

    - if: inputs.build != '' && inputs.builds != ''
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7
      with:
        name: ${{ inputs.builds }}
        path: ${{ runner.temp }}/testbed-builds
        compression-level: 1
        retention-days: 3
        overwrite: true

    - if: inputs.build == '' && inputs.builds != ''
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8
      with:
        name: ${{ inputs.builds }}
        path: ${{ runner.temp }}/testbed-builds

    - id: run
      if: inputs.command != ''
      name: Run the command
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        NAME: ${{ steps.install.outputs.name }}
        STACK: ${{ inputs.stack }}
        COMMAND: ${{ inputs.command }}
        SOURCE: ${{ inputs.source }}
        SET: ${{ inputs.set }}
        NEEDS: ${{ inputs.needs }}
        TESTBED_BUILDS: ${{ (inputs.build != '' || inputs.builds != '') && format('{0}/testbed-builds', runner.temp) || '' }}
        STACKS: ${{ inputs.stacks }}
      run: |
        flags=("--name=$NAME" "--diagnostics=$RUNNER_TEMP/$NAME" "--source=$SOURCE" ${STACKS:+"--stacks=$STACKS"})
        each_line() {
          while read -r line; do
            [[ -z ${line//[[:space:]]/} ]] || flags+=("$1=$line")
          done <<<"$2"
        }
        each_line --set "$SET"
        each_line --needs "$NEEDS"
        # With exec, the runner's cancellation reaches testbed and not just this shell.
        exec testbed run "${flags[@]}" -- "$STACK" bash -eo pipefail -c "$COMMAND"

    - if: always() && inputs.command != '' && steps.install.outcome == 'success'
      name: Check that nothing is left
      shell: bash
      env:
        NAME: ${{ steps.install.outputs.name }}
      run: testbed down "$NAME"

    - if: always() && steps.run.outcome == 'failure'
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7
      with:
        name: testbed-${{ steps.install.outputs.name }}
        path: ${{ runner.temp }}/${{ steps.install.outputs.name }}
        if-no-files-found: ignore
