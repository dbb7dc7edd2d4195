# yaml-language-server: $schema=../schemas/suites.json
# Kubeflow Trainer's suites. The commands run in a Trainer checkout.
stacks: [cpu-*, gpu-*]
schedulers: [default, kai, volcano, native]
kubernetes: &versions [1.37.0, 1.35.0, 1.34.0, 1.33.1, 1.32.3]
runners:
  cpu: [ubuntu-latest, {label: cncf-ubuntu-16-64-x86, cpus: 16, memory: 62Gi}]
  gpu: gpu # Trainer's own is oracle-vm-gpu-a10-2

ignore: [/docs/, /proposals/, "*.md", /LICENSE]
stackPaths:
  "*-kai": [/testbed/catalog/schedulers/kai.py]
  "*-volcano": [/testbed/catalog/schedulers/volcano.py, /pkg/runtime/framework/plugins/volcano/]
  "*-native": [/testbed/catalog/schedulers/native.py]
  "*-dra": [/testbed/catalog/hardware/dra.py]
  "gpu-*": [/testbed/catalog/hardware/gpu_operator.py, /testbed/clients/gpus.py]

suites:
  # The CUDA images are built or pulled, and then held twice: by the engine and by the node.
  - name: e2e
    tier: sensitive
    stacks: cpu-*
    kubernetes: *versions
    needs: &all-frameworks {cpus: 4, memory: 12Gi, disk: 80Gi}
    set: {runtimes: e2e}
    command: make test-e2e

  # The specs that fit a hosted runner.
  - name: e2e with PyTorch alone
    tier: sensitive
    stacks: cpu-*
    set: {runtimes: torch-distributed}
    command: &torch go test -count=1 ./test/e2e/ -v -ginkgo.v -timeout 60m -ginkgo.skip 'OpenMPI|JAX|XGBoost|Flux'

  - name: e2e on stock Kubernetes
    nightly: true
    stacks: cpu-default
    kubernetes: [1.37.0]
    set: {runtimes: torch-distributed, stock: true}
    command: *torch

  - name: e2e with Helm
    stacks: cpu-default
    needs: *all-frameworks
    set: {runtimes: e2e, install: helm, values.trainer.runtimes.defaultEnabled: true}
    command: |
      make test-e2e
      kubectl delete clustertrainingruntime flux-distributed --ignore-not-found --timeout=3m
      helm uninstall trainer --namespace kubeflow-system --wait
      kinds=deployments,services,serviceaccounts,configmaps,secrets,roles,rolebindings,clusterroles,clusterrolebindings
      kinds+=,validatingwebhookconfigurations,mutatingwebhookconfigurations
      left=$(kubectl get "$kinds" --all-namespaces --selector app.kubernetes.io/instance=trainer --output name)
      [[ -z $left ]] || { echo "Left behind by helm uninstall: $left"; exit 1; }

  # The first notebook asks for three pods of 3 CPUs and 16Gi.
  - name: CPU notebooks
    stacks: cpu-*
    needs: {cpus: 11, memory: 52Gi, disk: 50Gi}
    set: {runtimes: "torch-distributed, xgboost-distributed"}
    command: |
      pip install papermill jupyter "kubeflow[docker] @ git+https://github.com/kubeflow/sdk.git@main" ./api/python_api
      mkdir -p artifacts/notebooks
      for notebook in pytorch/image-classification/mnist pytorch/question-answering/fine-tune-distilbert \
        pytorch/speech-recognition/speech-recognition pytorch/audio-classification/audio-classification \
        local/local-training-mnist local/local-container-mnist xgboost/distributed-training/xgboost-distributed; do
        make test-e2e-notebook PAPERMILL_TIMEOUT=1800 NOTEBOOK_INPUT="examples/$notebook.ipynb" \
          NOTEBOOK_OUTPUT="artifacts/notebooks/${notebook##*/}.ipynb"
      done

  - name: GPU notebooks
    tier: gated
    capabilities: [real-gpu]
    needs: {cpus: 10, memory: 128Gi, disk: 80Gi}
    set: {runtimes: "torchtune-qwen2.5-1.5b, jax-distributed"}
    command: |
      pip install papermill jupyter "kubeflow @ git+https://github.com/kubeflow/sdk.git@main" ./api/python_api
      mkdir -p artifacts/notebooks
      make test-e2e-notebook PAPERMILL_TIMEOUT=1800 NOTEBOOK_OUTPUT=artifacts/notebooks/qwen.ipynb \
        NOTEBOOK_INPUT=examples/torchtune/qwen2_5/qwen2.5-1.5B-with-alpaca.ipynb
      make test-e2e-notebook PAPERMILL_TIMEOUT=1800 NOTEBOOK_OUTPUT=artifacts/notebooks/jax.ipynb \
        NOTEBOOK_INPUT=examples/jax/image-classification/mnist.ipynb \
        PAPERMILL_PARAMS="-p num_cpu 8 -p num_gpu 2 -p num_nodes 1"
