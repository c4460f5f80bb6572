#!/usr/bin/env bash
# Fills the given directory with all that the node needs: programs, images, charts and configuration. The node has no network, and
# its users may not be able to read the checkout or the cache of tools, so everything is copied.
set -euo pipefail
stage=$1
cd "$(dirname "$0")/../.."
export CGO_ENABLED=0
umask 022

tool() { test/tools/install.sh "$1"; }

# copy TOOL FILE... copies some of a tool's files into bin.
copy() {
  local from
  from=$(tool "$1")
  shift
  (cd "$from" && cp -R "$@" "$stage/bin/")
}

mkdir "$stage"/{bin,images,charts,roots}
copy runtime .
copy kubernetes kube-apiserver kube-controller-manager kube-scheduler kubectl
copy kubelet kubelet kube-proxy
copy etcd etcd
copy coredns coredns
copy helm helm
copy seaweedfs weed
copy huggingface_hub python
go -C test/tools/deviceplugin build -buildvcs=false -o "$stage/bin/deviceplugin" .
cp -R test/node/config test/node/init.sh "$stage/"

cp -R "$(go list -m -f '{{.Dir}}' sigs.k8s.io/kueue)/charts/kueue" "$stage/charts/kueue"
chmod -R u+w "$stage/charts"
cp -R config/helm/kaiwo "$stage/charts/dev"
mkdir "$stage/charts/released"
tar -xzf test/tools/released.tar.gz -C "$stage/charts/released" --strip-components=3 config/helm/kaiwo

arch=$(go env GOARCH)
roots=$stage/roots
mkdir -p "$roots"/{busybox/bin,busybox/tmp,kueue,released}
chmod 1777 "$roots/busybox/tmp"
cp "$stage/bin/busybox" "$roots/busybox/bin/"
for applet in $("$stage/bin/busybox" --list); do
  [[ $applet == busybox ]] || ln -s busybox "$roots/busybox/bin/$applet"
done
kueue=$(tool kueue)
released=$(tool released)
cp "$kueue/kueue" "$roots/kueue/manager"
cp "$released/kaiwo" "$roots/released/"

# pack NAME ROOT FLAG... makes an image from a directory in roots.
pack() {
  "$roots/image" -name="$1" -archive="$stage/images/${1/:/-}.tar" "${@:3}" "$arch=$roots/$2" >/dev/null
}

go -C test/tools/image build -buildvcs=false -o "$roots/image" .
pack pause:test busybox -entrypoint='/bin/sleep 2147483647'
pack busybox:test busybox -entrypoint=/bin/sh -user=0
pack kueue:test kueue -entrypoint=/manager
pack kaiwo:released released -entrypoint=/kaiwo
# Without -trimpath this shares Go's build cache with every other target, which saves compiling all dependencies again.
make --silent image IMAGE=kaiwo:dev ARCHS="$arch" IMAGE_DIR="$roots/dev" IMAGE_BUILD_FLAGS= >/dev/null
mv "$roots/dev/kaiwo.tar" "$stage/images/kaiwo-dev.tar"
mv "$roots/dev/$arch/kaiwo" "$stage/bin/kaiwo"

mkdir "$stage/repository"
cp -R --parents docs/quickstart.md config/samples "$stage/repository"

rm -r "$roots"
chmod -R a+rX "$stage"
