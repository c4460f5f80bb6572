apiVersion: kubeproxy.config.k8s.io/v1alpha1
kind: KubeProxyConfiguration
clientConnection: {kubeconfig: /run/node/cluster/kubeconfig}
mode: nftables
# The answers of one pod to another then pass through the node, whether or not the kernel filters bridged packets.
nftables: {masqueradeAll: true}
# Zero leaves these settings alone, which a user namespace may not change.
conntrack: {maxPerCore: 0, tcpEstablishedTimeout: 0s, tcpCloseWaitTimeout: 0s}
