apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: hello
spec:
  runtimeRef:
    name: torch-distributed
  trainer:
    image: busybox:1.37
    command: [sh, -c, "echo node $PET_NODE_RANK of $PET_NNODES"]
    numNodes: 2
