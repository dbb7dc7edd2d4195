apiVersion: v1
kind: Pod
metadata:
  name: visit
spec:
  restartPolicy: OnFailure
  containers:
    - name: visit
      image: busybox:1.37
      command: [timeout, "5", wget, -O, "-", $(ADDRESS)]
      envFrom:
        - configMapRef: {name: visitor}
