# Every key of format 1. Later releases must read this file as it is.
format: 1
kubernetes: v1.37.2
suffix: acme.1
revision: 2
registry: example.test:5000/k8s
platforms: [linux/amd64, linux/arm64]
components: [scheduler, proxy, kubelet]
base:
  suite: bookworm
  packages: [nfs-common]
  keyring: keyring.txt
images:
  kube-scheduler: {base: scratch}
  kube-proxy: {base: "oci:base", logFile: /var/log/kube-proxy.log}
extraImages:
  - example.test/dns:v1
  - {from: "docker-archive:cni.tar", name: "example.test/cni:v1"}
addons: {tools: namespace.yaml}
compression: zstd
args:
  kube-proxy: [--v=2]
