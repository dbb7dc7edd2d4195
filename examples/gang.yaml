# Eight pods that are placed together or not at all, in one rack. See docs/fleet.md.
apiVersion: scheduling.k8s.io/v1beta1
kind: PodGroup
metadata: {name: gang}
spec:
  schedulingPolicy:
    gang: {minCount: 8}
  schedulingConstraints:
    topology: [{key: example.com/rack}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gang}
spec:
  replicas: 8
  selector:
    matchLabels: {app: gang}
  template:
    metadata:
      labels: {app: gang}
    spec:
      schedulingGroup: {podGroupName: gang}
      tolerations: [{key: kwok.x-k8s.io/node, operator: Exists}]
      containers:
        - name: main
          image: busybox:1.37
          resources:
            limits: {nvidia.com/gpu: 8}
