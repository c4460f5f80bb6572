# The first process in the node's namespaces. It sets up their mounts and network, and then runs its arguments. It stays as
# their parent in order to reap the orphans that containerd leaves. When it ends, the kernel ends every process of the node.
set -eu
stage=$(dirname "$0")
busybox=$stage/bin/busybox

"$busybox" hostname gpu-node
# The host's mounts are cut off first. The kubelet then needs them shared, among its own containers.
"$busybox" mount --make-rprivate /
"$busybox" mount --make-rshared /
"$busybox" mount -t proc proc /proc
for dir in /run /var/lib /var/log; do
  "$busybox" mount -t tmpfs -o mode=755 tmpfs "$dir"
done
mkdir /run/node
"$busybox" mount --bind "$stage" /run/node
# This may hide the stage's own path. SeaweedFS keeps sockets with fixed names there.
busybox=/run/node/bin/busybox
"$busybox" mount -t tmpfs -o mode=1777 tmpfs /tmp

"$busybox" ip link set lo up
"$busybox" ip link add pods type bridge
# A bridge without an address of its own takes that of a port, which would change as pods come and go.
"$busybox" ip link set pods address 02:00:00:00:00:01
"$busybox" ip address add 10.244.0.1/24 dev pods
"$busybox" ip link set pods up
"$busybox" ip route add 10.96.0.0/16 dev pods
echo 1 >/proc/sys/net/ipv4/ip_forward

"$@" || exit
