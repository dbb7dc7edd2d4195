# Removes everything of one cluster, and fails unless the engine confirms that it is gone.
# This text is stored in Pulumi's state and runs long after `up`, so it needs only a shell and the engine.
# Its data: GUARD_CLUSTER, GUARD_FOLDER, GUARD_ENGINE, GUARD_PATH, GUARD_TMP, GUARD_OWNER and the engine's address.
set -u
PATH=$PATH:$GUARD_PATH
[ -n "${CONTAINER_HOST:-}" ] || unset CONTAINER_HOST
[ -n "${CONTAINER_CONNECTION:-}" ] || unset CONTAINER_CONNECTION
cluster=${GUARD_CLUSTER:?} folder=${GUARD_FOLDER:?}

# Another resource has taken over as this cluster's guard.
if [ -n "${GUARD_OWNER:-}" ] && owner=$(cat "$folder/owner" 2>/dev/null) && [ "${owner:-$GUARD_OWNER}" != "$GUARD_OWNER" ]; then
  exit 0
fi

engine() { "$GUARD_ENGINE" "$@"; }
fail() {
  echo "Cannot remove the cluster $cluster: $1 (Should Pulumi itself fail, use: testbed down)" >&2
  exit 1
}

containers() {
  engine ps -aq --filter "label=io.x-k8s.kind.cluster=$cluster" &&
    engine ps -aq --filter "label=k3d.cluster=$cluster" &&
    engine ps -aq --filter "label=testbed.cluster=$cluster"
}
networks() { engine network ls -q --filter "name=^k3d-$cluster\$"; }
volumes() {
  engine volume ls -q --filter "label=k3d.cluster=$cluster" &&
    engine volume ls -q --filter "label=testbed.cluster=$cluster" || return
  # On Podman, kind makes each node's volume itself, with the node's name as a label.
  [ "$GUARD_ENGINE" != podman ] || engine volume ls --format '{{.Name}} {{.Labels}}' | while read -r name labels; do
    case $labels in *"$cluster"-control-plane* | *"$cluster"-worker*) echo "$name" ;; esac
  done
}

# remove LIST COMMAND...: repeats the command until the list is empty.
remove() {
  list=$1 tries=0 said=
  shift
  while :; do
    found=$($list) || fail "$GUARD_ENGINE does not answer. Start it, and try again."
    [ -n "$found" ] || return 0
    [ $((tries += 1)) -le 15 ] || fail "these $list remain: $found. $said"
    # shellcheck disable=SC2086  # IDs hold no spaces
    said=$(engine "$@" $found 2>&1) || sleep 1
  done
}

# Steps end themselves, and their children, in this phase. They may have outlived a killed Pulumi.
{ echo removing >"$folder/phase"; } 2>/dev/null
rm -f "$folder/claim.json" 2>/dev/null # for those of formats 1 and 2
tries=0
for step in "$folder"/steps/*; do
  while [ -e "$step" ] && kill -0 "${step##*/}" 2>/dev/null && [ $((tries += 1)) -le 30 ]; do sleep 0.1; done
done

remove containers rm -fv

# The engine may still be making a container for a client that was killed. It lists such a container only when it
# is complete, but reserves its name at once. So taking the name ourselves shows that nothing is on its way.
for creating in "$folder"/creating*; do
  [ -f "$creating" ] || continue
  while read -r name image; do
    tries=0
    until ! engine image inspect "$image" >/dev/null 2>&1 ||
      engine create --name "$name" --label "testbed.cluster=$cluster" "$image" true >/dev/null 2>&1; do
      [ $((tries += 1)) -le 120 ] || fail "the container $name is still being made. Try again."
      sleep 0.5
      remove containers rm -fv
    done
  done <"$creating"
  remove containers rm -fv
  rm -f "$creating"
done

remove networks network rm
remove volumes volume rm

# Pulumi's Kubernetes provider leaves copies of the kubeconfig.
for copy in "$GUARD_TMP"/kubeconfig[0-9]* "${TMPDIR:-/tmp}"/kubeconfig[0-9]*; do
  if [ -f "$copy" ] && grep -qF -e "$cluster" "$copy" 2>/dev/null; then rm -f "$copy"; fi
done

[ -z "${GUARD_KEEP_FOLDER:-}" ] || exit 0
# A killed `testbed` leaves the folder that it ran Pulumi in. That of the present one is TMPDIR.
for run in "${folder%/*/*}/runs/$cluster"-????????; do
  [ "$run" = "${TMPDIR:-}" ] || rm -rf "$run" 2>/dev/null
done
rm -rf "$folder" || fail "$folder cannot be deleted."
