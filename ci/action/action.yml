name: pytest-rayk8s
description: Run pytest on a Ray stack, with a cache, the evidence of failures, and a clean-up that always runs.

inputs:
  provider:
    description: kind or embedded
    default: kind
  stack:
    description: The operators to install
    default: kuberay
  k8s:
    description: The Kubernetes version
    default: ""
  args:
    description: Arguments for pytest, one on each line
    default: ""
  name:
    description: Sets this job's evidence apart from that of others with the same provider, stack and version
    default: ${{ github.job }}

runs:
  using: composite
  steps:
    - name: Find the installed version
      id: installed
      shell: bash
      run: |
        python -c 'from importlib.metadata import version; print("version=" + version("pytest-rayk8s"))' >>"$GITHUB_OUTPUT"
        echo "RAYK8S_CACHE_DIR=$RUNNER_TEMP/rayk8s-cache" >>"$GITHUB_ENV"

    - name: Restore programs, operators and manifests
      id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/rayk8s-cache
        key: rayk8s-${{ steps.installed.outputs.version }}-${{ runner.os }}-${{ runner.arch }}-${{ inputs.provider }}-${{ inputs.stack }}-${{ inputs.k8s }}

    - name: Run pytest
      id: pytest
      shell: bash
      env:
        RAYK8S_PROVIDER: ${{ inputs.provider }}
        RAYK8S_STACK: ${{ inputs.stack }}
        RAYK8S_K8S: ${{ inputs.k8s }}
        RAYK8S_ARTIFACTS: ${{ runner.temp }}/rayk8s-artifacts
        ARGUMENTS: ${{ inputs.args }}
      run: |
        arguments=()
        while IFS= read -r line; do
          if [[ -n $line ]]; then arguments+=("$line"); fi
        done <<<"$ARGUMENTS"
        # With exec, the signal of a cancelled job reaches pytest, which then cleans up.
        exec python -m pytest "${arguments[@]}"

    - name: Upload the evidence
      if: ${{ always() && steps.pytest.outcome != 'success' }}
      uses: actions/upload-artifact@v4
      with:
        name: rayk8s-${{ inputs.name }}-${{ inputs.provider }}-${{ inputs.stack }}-${{ inputs.k8s }}-${{ github.run_attempt }}
        path: ${{ runner.temp }}/rayk8s-artifacts
        if-no-files-found: ignore

    - name: Remove what a killed run has left
      if: ${{ always() }}
      shell: bash
      run: python -m pytest_rayk8s.cli down --stale

    # Also after a failure, or each attempt at a fix would build the operators again.
    - name: Save the cache
      if: ${{ !cancelled() && steps.cache.outputs.cache-hit != 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/rayk8s-cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
