#!/usr/bin/env bash
# Installs the named tools at their pinned versions, unless they are cached, and prints the bin directory of each.
set -euo pipefail

tools=$(cd "$(dirname "$0")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/kaiwo
export CGO_ENABLED=0

say() { echo "==> $*" >&2; }

# required GO_MOD MODULE prints the version of MODULE without its "v".
required() {
  awk -v module="$2" '$1 == module { print substr($2, 2) }' "$1"
}

pinned_version() {
  case $1 in
    azurite) echo 3.35.0 ;;
    controller-gen) echo 0.20.1 ;;
    coredns) echo 1.8.4 ;;
    etcd) required "$tools/etcd/go.mod" go.etcd.io/etcd/server/v3 ;;
    fake-gcs-server) echo 1.53.1 ;;
    # The program is ours, so any change to its folder makes a new version.
    frameworks) cat "$tools"/frameworks/{go.mod,*.go} | cksum | cut -d ' ' -f 1 ;;
    golangci-lint) echo 2.12.2 ;;
    helm) echo 4.2.0 ;;
    huggingface_hub) echo 1.32.0 ;;
    karpenter) echo 1.14.1 ;;
    kuberay) required "$tools/../../go.mod" github.com/ray-project/kuberay/ray-operator ;;
    kubelet | kubernetes) required "$tools/kubernetes/go.mod" k8s.io/kubernetes ;;
    kueue) echo "${KUEUE_VERSION:-$(required "$tools/../../go.mod" sigs.k8s.io/kueue)}" ;;
    kwok) echo 0.7.0 ;;
    prometheus) echo 2.34.0 ;;
    rclone) echo 1.73.3 ;;
    released) "$tools/released.sh" commit ;;
    # A release of the distribution fixes the versions of its packages. Its archive keeps only their latest revisions.
    runtime) (. /etc/os-release && echo "$ID-${VERSION_ID:-testing}") ;;
    seaweedfs) echo 4.18 ;;
    *) say "There is no tool called $1." && return 1 ;;
  esac
}

# from_conda PREFIX PACKAGE... fails if there is no conda client or it cannot supply the packages.
from_conda() {
  local prefix=$1 client
  shift
  for client in micromamba mamba conda; do
    command -v "$client" >/dev/null || continue
    say "Downloading $* from conda-forge."
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" && return
    say "$client could not install $*."
    rm -rf "$prefix"
    break
  done
  return 1
}

# only_from_conda PREFIX PACKAGE is for a program that has no other source here.
only_from_conda() {
  from_conda "$@" || { say "$2 comes from conda-forge, and needs micromamba, mamba or conda on PATH." && return 1; }
}

# from_debian DIR PACKAGE... unpacks packages without installing them. It keeps package lists of its own, so it needs no root.
from_debian() {
  local dir=$1 apt=$1.apt package
  shift
  command -v apt-get >/dev/null || { say "There is no apt-get here to download $*." && return 1; }
  say "Downloading $* with apt-get."
  mkdir -p "$dir" "$apt/lists/partial" "$apt/cache"
  local options=(-qq -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt/cache" -o "APT::Sandbox::User=$(id -un)")
  apt-get "${options[@]}" update
  (cd "$apt" && apt-get "${options[@]}" download "$@")
  for package in "$apt"/*.deb; do dpkg-deb --extract "$package" "$dir"; done
}

# install_runtime PREFIX gathers what a kubelet needs into bin, with the shared libraries of runc and nft in bin/lib.
install_runtime() {
  local root=$1/root bin=$1/bin program
  from_debian "$root" containerd runc containernetworking-plugins nftables busybox-static \
    libseccomp2 libnftables1 libnftnl11 libmnl0 libxtables12 libjansson4 libgmp10 libedit2 libbsd0 libmd0
  mkdir -p "$bin/lib"
  for program in containerd containerd-shim-runc-v2 ctr runc nft busybox bridge host-local loopback; do
    cp "$(find "$root" -type f -name "$program" -perm -u+x -print -quit)" "$bin/"
  done
  find "$root" -name 'lib*.so.*' -exec cp -P {} "$bin/lib/" \;
}

# install_karpenter VERSION BIN compiles Karpenter with its provider of kwok nodes, and puts its CRDs in BIN/crds.
install_karpenter() {
  local module=sigs.k8s.io/karpenter source
  GOBIN=$2 go install "$module/kwok@v$1"
  mv "$2/kwok" "$2/karpenter"
  source=$(go env GOMODCACHE)/$module@v$1
  mkdir "$2/crds"
  cp "$source"/{pkg,kwok}/apis/crds/*.yaml "$2/crds/"
}

announce_build() {
  say "Compiling $1 from source, once. It has many dependencies: allow $2 on two cores."
}

# build_kubernetes VERSION PREFIX PROGRAM... compiles some of the programs of Kubernetes.
build_kubernetes() {
  local version=$1 prefix=$2 major minor stamp=k8s.io/component-base/version
  shift 2
  IFS=. read -r major minor _ <<<"$version"
  # Kueue refuses an API server that does not report its version.
  GOBIN=$prefix/bin go -C "$tools/kubernetes" install \
    -ldflags "-X $stamp.gitVersion=v$version -X $stamp.gitMajor=$major -X $stamp.gitMinor=$minor" "${@/#/k8s.io/kubernetes/cmd/}"
}

install_into() {
  local tool=$1 version=$2 prefix=$3
  case $tool in
    azurite)
      say "Downloading Azurite $version with npm."
      npm install --prefix "$prefix/bin" --no-audit --no-fund --ignore-scripts --loglevel=error "azurite@$version"
      ;;
    controller-gen)
      announce_build "controller-gen $version" "a minute"
      GOBIN=$prefix/bin go install "sigs.k8s.io/controller-tools/cmd/controller-gen@v$version"
      ;;
    coredns)
      from_conda "$prefix" "coredns=$version" && return
      announce_build "CoreDNS $version" "3 minutes"
      GOBIN=$prefix/bin go install "github.com/coredns/coredns@v$version"
      ;;
    etcd)
      announce_build "etcd $version" "a minute"
      go -C "$tools/etcd" build -o "$prefix/bin/etcd" go.etcd.io/etcd/server/v3
      ;;
    fake-gcs-server)
      announce_build "fake-gcs-server $version" "2 minutes"
      GOBIN=$prefix/bin go install "github.com/fsouza/fake-gcs-server@v$version"
      ;;
    frameworks)
      announce_build "the controllers of JobSet, TrainJob, MPIJob and AppWrapper" "a minute after Kueue"
      go -C "$tools/frameworks" build -buildvcs=false -o "$prefix/bin/frameworks" .
      ;;
    golangci-lint)
      from_conda "$prefix" "golangci-lint=$version" && return
      announce_build "golangci-lint $version" "3 minutes"
      GOBIN=$prefix/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
      ;;
    helm)
      from_conda "$prefix" "kubernetes-helm=$version" && return
      announce_build "Helm $version" "4 minutes"
      GOBIN=$prefix/bin go install "helm.sh/helm/v4/cmd/helm@v$version"
      ;;
    # Only bin is kept, and Python needs all of its environment.
    huggingface_hub) only_from_conda "$prefix/bin/python" "huggingface_hub=$version" ;;
    karpenter)
      announce_build "Karpenter $version" "4 minutes"
      install_karpenter "$version" "$prefix/bin"
      ;;
    kubelet)
      from_conda "$prefix" "kubernetes-server=$version" && return
      announce_build "the kubelet and kube-proxy $version" "4 minutes"
      build_kubernetes "$version" "$prefix" kubelet kube-proxy
      ;;
    kuberay)
      announce_build "KubeRay $version" "2 minutes"
      GOBIN=$prefix/bin go install "github.com/ray-project/kuberay/ray-operator@v$version"
      ;;
    kubernetes)
      from_conda "$prefix" "kubernetes-server=$version" "kubernetes-client=$version" && return
      announce_build "Kubernetes $version" "7 minutes"
      say "With micromamba, mamba or conda on PATH it is a download of a few seconds instead."
      build_kubernetes "$version" "$prefix" kube-apiserver kube-controller-manager kube-scheduler kubectl
      ;;
    kueue)
      announce_build "Kueue $version" "6 minutes"
      GOBIN=$prefix/bin go install "sigs.k8s.io/kueue/cmd/kueue@v$version"
      ;;
    kwok)
      announce_build "kwok $version" "3 minutes"
      GOBIN=$prefix/bin go install "sigs.k8s.io/kwok/cmd/kwok@v$version"
      ;;
    prometheus)
      from_conda "$prefix" "prometheus=$version" && return
      # The distribution's may be of another version. Its source takes minutes to compile, and go install refuses it.
      from_debian "$prefix/root" prometheus
      mv "$prefix/root/usr/bin" "$prefix/bin"
      ;;
    rclone | seaweedfs) only_from_conda "$prefix" "$tool=$version" ;;
    released)
      say "Compiling the released Kaiwo, $version, once."
      # The sources stay beside bin, for their manifests and their Go API.
      mkdir -p "$prefix/source"
      tar -xzf "$tools/released.tar.gz" -C "$prefix/source"
      go -C "$prefix/source" build -buildvcs=false -o "$prefix/bin/kaiwo" ./cmd/kaiwo
      mv "$prefix/source" "$cache/$tool-$version/" || [[ -d $cache/$tool-$version/source ]]
      ;;
    runtime) install_runtime "$prefix" ;;
  esac
}

for tool in "$@"; do
  version=$(pinned_version "$tool")
  home=$cache/$tool-$version
  if [[ ! -d $home/bin ]]; then
    mkdir -p "$home"
    staging=$(mktemp -d "$cache/.staging-XXXXXX")
    trap 'rm -rf "$staging"' EXIT
    install_into "$tool" "$version" "$staging/prefix" >&2
    # One rename publishes the tool, so an interrupted install leaves nothing that looks finished.
    # The rename fails harmlessly if a concurrent install got there first.
    mv "$staging/prefix/bin" "$home/" || [[ -d $home/bin ]]
    rm -rf "$staging"
  fi
  echo "$home/bin"
done
