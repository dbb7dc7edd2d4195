# yaml-language-server: $schema=../schemas/suites.json
# The endpoint picker's suites. The commands run in a checkout of llm-d-router, or of the inference extension at v1.5.
stacks: [inference-*]
schedulers: [default]

ignore: [/docs/, /site-src/, "*.md", /LICENSE]
stackPaths:
  inference-cpu: [/config/manifests/vllm/cpu-deployment.yaml]
  inference-gpu: [/config/manifests/vllm/gpu-deployment.yaml]

suites:
  - name: e2e
    stacks: inference-sim
    needs: {files: [test/e2e/epp]}
    set: {prepareOnly: true}
    command: go test -count=1 ./test/e2e/epp/ -v -ginkgo.v -timeout 60m

  # Given a context, the suite reads metrics through one forward to the picker's first pod, and so misses a new leader.
  - name: router e2e
    stacks: inference-sim
    needs: {files: [test/e2e/e2e_suite_test.go]}
    set: {prepareOnly: true}
    command: |
      export E2E_NUM_PROCS=5
      go run github.com/onsi/ginkgo/v2/ginkgo run --procs "$E2E_NUM_PROCS" -v --timeout 45m \
        --skip 'Should successfully failover' ./test/e2e/

  # Given a context, the router's second suite expects the pool's CRD and its own Envoy to be there.
  - name: coordinator
    stacks: inference-sim
    needs: {files: [test/coordinator]}
    set: {prepareOnly: true}
    command: |
      kubectl apply --server-side --kustomize deploy/components/crds-gie
      for name in envoy shared-envoy-resources; do
        sed 's/${NAMESPACE}/default/g; s/${EPP_NAME}/e2e-epp/g' "deploy/environments/dev/coordinator-e2e-infra/$name.yaml" |
          kubectl apply --namespace default --filename -
      done
      kubectl rollout status deployment/envoy --namespace default --timeout 5m
      go test -count=1 ./test/coordinator/e2e/coordinator/ -v -ginkgo.v -timeout 60m

  # The test is the stack's own proof: a completion from vLLM, through Envoy and the picker.
  - name: a completion on CPU
    stacks: inference-cpu
    needs: {cpus: 4, memory: 10Gi, disk: 12Gi}
    command: &show kubectl get inferencepools,pods --namespace inf-ext-e2e

  - name: a completion on GPU
    stacks: inference-gpu
    needs: {memory: 16Gi, disk: 70Gi, variables: [HF_TOKEN]}
    command: *show

  # The router's suite, and the extension's routing spec, can pass only with the simulator.
  - name: e2e on CPU
    stacks: inference-cpu
    needs: {cpus: 4, memory: 10Gi, disk: 12Gi, files: [test/e2e/epp]}
    set: {prepareOnly: true}
    command: &on-vllm go test -count=1 ./test/e2e/epp/ -v -ginkgo.v -timeout 90m -ginkgo.skip 'Should route traffic'

  - name: e2e on GPU
    stacks: inference-gpu
    needs: {memory: 16Gi, disk: 70Gi, variables: [HF_TOKEN], files: [test/e2e/epp]}
    set: {prepareOnly: true}
    command: *on-vllm
