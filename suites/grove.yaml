# yaml-language-server: $schema=../schemas/suites.json
# Grove's suites. The commands run in a Grove checkout.
stacks: [grove-kai, grove-default, grove-volcano, grove-scale]
schedulers: [kai, default, volcano]
versions:
  kai: [0.16.9, 0.15.2] # the second is the one that Grove pins
runners:
  cpu:
    - {label: ubuntu-latest, programs: [uv, skaffold]} # the suites workflow installs these two
    - prod-grove-e2e-v1 # Grove's own

ignore: [/docs/, "*.md", /LICENSE, /OWNERS, /cli-plugin/, /operator/internal/**/*_test.go]
stackPaths:
  grove-[ks]*: [/testbed/catalog/schedulers/kai.py, /operator/internal/scheduler/kai/]
  grove-volcano: [/testbed/catalog/schedulers/volcano.py, /operator/internal/scheduler/volcano/]

# `paths` holds what only that suite uses. A change to anything else, such as the operator, runs them all.
suites:
  - name: gang_scheduling
    tier: gated
    capabilities: [gang]
    stacks: &functional [grove-kai, grove-default]
    paths: [/operator/e2e/tests/gang_scheduling_test.go]
    command: make -C operator run-e2e TEST_PATTERN=^Test_GS

  - name: gang_termination
    tier: gated
    capabilities: [gang]
    stacks: *functional
    paths: [/operator/e2e/tests/gang_termination_test.go, /operator/e2e/yaml/*-gt.yaml]
    command: make -C operator run-e2e TEST_PATTERN=^Test_GT

  - name: Topology_Aware_Scheduling
    tier: gated
    capabilities: [topology]
    stacks: *functional
    paths: [/operator/e2e/tests/topology_test.go, /operator/e2e/yaml/tas-*]
    command: make -C operator run-e2e TEST_PATTERN=^Test_TAS

  - name: resource_sharing
    tier: gated
    capabilities: [resource-sharing]
    stacks: *functional
    paths: [/operator/e2e/tests/resource_sharing_test.go, /operator/e2e/yaml/workload-resource-sharing.yaml]
    command: make -C operator run-e2e TEST_PATTERN=^Test_RS

  - name: auto_mnnvl
    tier: gated
    capabilities: [auto-mnnvl]
    stacks: *functional
    paths: [/operator/e2e/tests/auto-mnnvl/, /operator/hack/e2e-autoMNNVL/]
    needs: {programs: [uv]}
    set: {fakeNodes: 0, workers: 2}
    command: |
      docker pull alpine:latest
      docker tag alpine:latest "localhost:$E2E_REGISTRY_PORT/alpine:latest"
      docker push "localhost:$E2E_REGISTRY_PORT/alpine:latest"
      operator/hack/prepare-charts.sh
      # The release is Helm 3's. Helm 4 ends this immutable ConfigMap with a newline, so it has to make it anew.
      kubectl delete configmap --namespace grove-system --selector app.kubernetes.io/component=operator-configmap
      cd operator
      hack/e2e-autoMNNVL/run_autoMNNVL_e2e_all.py

  # The workloads of the next four name KAI. They run from a copy that names no scheduler, and so get the stack's.
  - name: gang_scheduling on Volcano
    tier: gated
    capabilities: [gang]
    stacks: grove-volcano
    paths: [/operator/e2e/tests/gang_scheduling_test.go]
    command: |
      copy=$(mktemp -d); trap 'rm -rf "$copy"' EXIT; cp -R . "$copy"
      sed -i.old '/schedulerName: kai-scheduler/d' "$copy"/operator/e2e/yaml/*.yaml
      # The tests also wait for KAI's event on a pod that does not fit.
      sed -i.old 's/"Unschedulable"/"FailedScheduling"/; s/"kai-scheduler"/"volcano"/' "$copy/operator/e2e/k8s/pods/predicates.go"
      make -C "$copy/operator" run-e2e TEST_PATTERN=^Test_GS

  - name: rolling_updates
    tier: sensitive
    stacks: *functional
    paths: [/operator/e2e/tests/update/]
    command: |
      copy=$(mktemp -d); trap 'rm -rf "$copy"' EXIT; cp -R . "$copy"
      sed -i.old '/schedulerName: kai-scheduler/d' "$copy"/operator/e2e/yaml/*.yaml
      make -C "$copy/operator" run-e2e TEST_PATTERN=^Test_RU

  - name: ondelete_updates
    tier: sensitive
    stacks: *functional
    paths: [/operator/e2e/tests/update/, /operator/e2e/yaml/workload-ondelete.yaml]
    command: |
      copy=$(mktemp -d); trap 'rm -rf "$copy"' EXIT; cp -R . "$copy"
      sed -i.old '/schedulerName: kai-scheduler/d' "$copy"/operator/e2e/yaml/*.yaml
      make -C "$copy/operator" run-e2e TEST_PATTERN=^Test_OD

  # Init containers finish at once on a fake node, and each test asks for ten workers. Building the operator takes the rest of the disk.
  - name: startup_ordering
    tier: sensitive
    stacks: *functional
    paths: [/operator/e2e/tests/startup_ordering_test.go]
    needs: {cpus: 4, memory: 8Gi, disk: 20Gi}
    set: {fakeNodes: 0, workers: 10}
    command: |
      copy=$(mktemp -d); trap 'rm -rf "$copy"' EXIT; cp -R . "$copy"
      sed -i.old '/schedulerName: kai-scheduler/d' "$copy"/operator/e2e/yaml/*.yaml
      make -C "$copy/operator" run-e2e TEST_PATTERN=^Test_SO

  - name: cert_management
    stacks: grove-kai
    paths: [/operator/e2e/tests/cert_management_test.go]
    command: make -C operator run-e2e TEST_PATTERN=^Test_CM

  - name: crd_installer
    stacks: grove-kai
    paths: [/operator/e2e/tests/crd_installer_test.go]
    command: make -C operator run-e2e TEST_PATTERN=^Test_CRD_Installer

  # The test installs Grove itself, without KAI. It knows only port 5001, and asks GitHub for the latest release.
  - name: upgrade_from_latest_release
    tier: sensitive
    stacks: grove-default
    paths: [/operator/e2e/tests/upgrade/, /operator/e2e/yaml/upgrade.yaml]
    needs: {programs: [skaffold], variables: [GITHUB_TOKEN]}
    set: {prepareOnly: true, registryPort: 5001}
    command: |
      operator/hack/prepare-charts.sh
      cd operator/e2e
      go test -count=1 -tags=e2e,e2eupgrade ./tests/upgrade/ -v -timeout 45m

  - name: scale
    nightly: true
    stacks: grove-scale
    paths: [/operator/e2e/tests/scale/, /operator/e2e/yaml/scale-*, /operator/e2e/yaml/soak-*]
    needs: {cpus: 4, memory: 12Gi}
    command: |
      cd operator/e2e
      GROVE_E2E_PYROSCOPE_DISABLED=true go test -count=1 -tags=e2e,soak ./tests/scale/ -v -timeout 90m
