name: Reharness
description: Measures a pull request's agent against its base, and fails on a regression or a weakened safety check.

inputs:
  folder:
    description: The harness's folder in the repository.
    default: .
  alternatives:
    description: With "true", also measure the base on each model in the manifest's `alternatives`.
    default: "false"
  base-python:
    description: An interpreter with the base's dependencies, which a pull request that changes them needs.
    default: ""

outputs:
  exit-code:
    description: 0 for no regression, 1 for a regression or a rejected edit, 2 if not measured, 3 if it needs review.
    value: ${{ steps.compare.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false

    - name: Install Reharness
      id: install
      shell: bash
      working-directory: ${{ runner.temp }} # Python would import from the pull request's files
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv reharness
        reharness/bin/pip install --quiet 'uv>=0.14,<1'
        reharness/bin/uv pip install --quiet --compile-bytecode --python reharness/bin/python "$GITHUB_ACTION_PATH"

    - name: Restore the replay data
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/reharness-replay
        key: reharness-${{ inputs.folder }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: reharness-${{ inputs.folder }}-

    - name: Compare with the base
      id: compare
      shell: bash
      env:
        FOLDER: ${{ inputs.folder }}
        ALTERNATIVES: ${{ inputs.alternatives }}
        BASE_PYTHON: ${{ inputs.base-python }}
        NUMBER: ${{ github.event.pull_request.number }}
        BASE: ${{ github.event.pull_request.base.ref }}
        HEAD_COMMIT: ${{ github.event.pull_request.head.sha }}
        HEAD_REPOSITORY: ${{ github.event.pull_request.head.repo.full_name }}
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
      run: |
        stop() { echo "::error::$1"; echo "exit-code=2" >> "$GITHUB_OUTPUT"; exit 2; }
        [ -n "$NUMBER" ] || stop "Run this action on pull_request."

        # GitHub withholds secrets from a fork on pull_request, but not on every event.
        if [ "$HEAD_REPOSITORY" != "$GITHUB_REPOSITORY" ]; then
          for name in $(compgen -e); do
            case "$name" in *_KEY | AWS_* | AZURE_* | GOOGLE_*) unset "$name" ;; esac
          done
          export REHARNESS_HOME="$RUNNER_TEMP/reharness-without-keys"
        fi

        fetch=(git fetch --quiet --no-tags)
        if [ "$(git rev-parse --is-shallow-repository)" = true ]; then fetch+=(--unshallow); fi
        "${fetch[@]}" origin "+refs/heads/$BASE:refs/remotes/origin/$BASE" "$(git rev-parse HEAD)" ||
          stop "The base could not be fetched."
        git merge-base --is-ancestor "$HEAD_COMMIT" HEAD || stop "Check out the pull request before this action."

        options=(--base "refs/remotes/origin/$BASE" --pull-request "$NUMBER" --cache "$RUNNER_TEMP/reharness-replay")
        if [ "$ALTERNATIVES" = true ]; then options+=(--alternatives); fi
        if [ -n "$BASE_PYTHON" ]; then options+=(--base-python "$BASE_PYTHON"); fi
        code=0
        "$RUNNER_TEMP/reharness/bin/reharness" compare "${options[@]}" --markdown -- "$FOLDER" |
          tee -a "$GITHUB_STEP_SUMMARY" || code=$?
        echo "exit-code=$code" >> "$GITHUB_OUTPUT"
        exit "$code"

    - name: Keep the replay data
      if: always() && steps.compare.outcome != 'skipped'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/reharness-replay
        key: reharness-${{ inputs.folder }}-${{ github.run_id }}-${{ github.run_attempt }}
