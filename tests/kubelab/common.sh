# shellcheck shell=bash
# Sourced by the scripts beside it. They run from the repository's root.
cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

export KUBELAB_DIR=${KUBELAB_DIR:-/tmp/kubelab}
kubelab() { tests/kubelab/kubelab "$@"; }
step() { printf '\n== %s\n' "$*"; }
version() { sed -n 's/^version = "\(.*\)"$/\1/p' Cargo.toml; }

# The lab's, if there is no other.
need_helm() {
  PATH=$PATH:${KUBELAB_TOOLS:-$HOME/.cache/kubelab}/bin
  command -v helm >/dev/null || kubelab install
}

# install_chart IMAGE COMMAND_PREFIX...
install_chart() {
  local image=$1; shift
  "$@" kubectl apply -f - >/dev/null <<<'{"apiVersion": "v1", "kind": "Namespace",
    "metadata": {"name": "gantry-system", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}'
  # The annotation restarts the operator, since a new build has the same tag as the last.
  "$@" helm upgrade --install gantry charts/gantry --namespace gantry-system --hide-notes --wait --timeout 3m \
    --set-string "image.repository=${image%:*},image.tag=${image##*:},podAnnotations.installed=$(date +%s)"
}
