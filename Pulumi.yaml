name: testbed
description: Throw-away Kubernetes test environments for AI projects
runtime:
  name: python
  options:
    toolchain: pip
stackConfigDir: stacks
config:
  # A resource that forgot its provider must fail, not reach the user's own cluster.
  pulumi:disable-default-providers:
    value: [kubernetes]
