# Make `gate` the only required check.
name: Pull request

on: pull_request

permissions: {}

concurrency:
  group: checks-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  review:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    env:
      BASE: ${{ github.event.pull_request.base.sha }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./
      - id: diff
        name: Show what changes
        run: testbed diff --base "$BASE" --markdown | tee "$RUNNER_TEMP/diff.md" >>"$GITHUB_STEP_SUMMARY"
        shell: bash
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7
        with:
          name: diff
          path: ${{ runner.temp }}/diff.md
          overwrite: true
      - id: preview
        name: Preview
        run: |
          variables=$(testbed env)
          eval "$variables"
          for stack in cpu-default gpu-kai; do
            pulumi preview --cwd "$TESTBED_PROJECT" --stack "$stack"
          done
      - id: check
        name: Validate every object
        run: testbed check
      - id: matrix
        name: Choose the suites
        env:
          HOSTED_ONLY: ${{ vars.TESTBED_RUNNER == '' && 'yes' || '' }}
        run: |
          matrix=$(testbed matrix trainer --changed "$BASE" ${HOSTED_ONLY:+--hosted-only})
          echo "matrix=$matrix" >>"$GITHUB_OUTPUT"

  # It runs none of the pull request's code. A fork's token cannot write, so forks have the job summary instead.
  comment:
    needs: review
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 5
    permissions:
      pull-requests: write # for the one comment
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8
        with:
          name: diff
      - id: comment
        name: Write or update the comment
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: |
          issues=repos/$GITHUB_REPOSITORY/issues
          ours='.[] | select(.user.login == "github-actions[bot]" and (.body | startswith("### testbed"))) | .id'
          ids=$(gh api --paginate "$issues/$NUMBER/comments" --jq "$ours")
          if [[ -n $ids ]]; then
            gh api --silent --method PATCH "$issues/comments/${ids%%[!0-9]*}" --field body=@diff.md
          else
            gh api --silent --method POST "$issues/$NUMBER/comments" --field body=@diff.md
          fi

  suites:
    needs: review
    if: fromJSON(needs.review.outputs.matrix).include[0] != null
    permissions:
      contents: read
    uses: ./.github/workflows/suites.yaml
    with:
      matrix: ${{ needs.review.outputs.matrix }}

  # testbed's own tests. Leave this job out of a copy.
  tests:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: make lint test

  gate:
    needs: [review, comment, suites, tests]
    if: always()
    runs-on: ubuntu-latest
    timeout-minutes: 5
    steps:
      - id: gate
        name: Pass only on success or a deliberate skip
        shell: python
        env:
          NEEDS: ${{ toJSON(needs) }}
          FORK: ${{ github.event.pull_request.head.repo.full_name != github.repository }}
        run: |
          import json, os, sys

          needs = json.loads(os.environ["NEEDS"])
          matrix = json.loads(needs["review"]["outputs"].get("matrix") or "{}")
          may_skip = {"suites": matrix.get("include") == [], "comment": os.environ["FORK"] == "true"}
          results = {name: job["result"] for name, job in needs.items()}
          wrong = [
              f"{name}: {result}"
              for name, result in results.items()
              if result != "success" and not (result == "skipped" and may_skip.get(name))
          ]
          sys.exit("\n".join(wrong) or 0)
