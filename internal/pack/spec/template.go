package spec

import "hyperpack/internal/model/minor"

// Template is what `hyperpack init` writes. Each "#key" line holds a value that works once the # is gone.
var Template = `# What "hyperpack build" makes. Every key is optional. Paths are relative to this file.
format: 1

# Any patch release of Kubernetes ` + minor.Range() + `. With no version, the lock's stays until "hyperpack lock --update".
kubernetes: ` + minor.Default + `

# Your mark: version ` + minor.Default + `+acme.1, image tag ` + minor.Default + `_acme.1.
#suffix: acme.1

# Raise it to rebuild the same binary on a newer base: the tag gains -r2.
#revision: 2

# The first part of the images' names. Nothing is pushed there unless you say so.
#registry: ` + defaultRegistry + `

# The default is Linux on this machine's architecture.
#platforms: [linux/amd64, linux/arm64]

# With no list, the binary also holds coredns, crictl, the CNI plugins and more. See docs/vendor/spec.md.
#components: [apiserver, controller-manager, scheduler, proxy, kubelet, kubectl, kubeadm, etcd]

# true carries containerd, runc and iptables, and makes one self-installing file. See docs/vendor/spec.md.
#runtime: false

# Your own Kubernetes; each of these needs a suffix. See docs/vendor/patching.md.
# Patch files or folders of them, such as [patches/].
#patches: []
# Versions, forks or folders, such as {golang.org/x/net: v0.58.0}.
#modules: {}
#fips: false
# Go programs to add, such as [{name: hello, dir: hello, image: true}]. See docs/vendor/programs.md.
#programs: []

# The debian-iptables base, and packages to add to it.
#base:
#  suite: trixie
#  packages: [nfs-common]

# A base is scratch, a registry reference, oci:DIR or docker-archive:FILE.
#images:
#  kube-scheduler: {base: scratch}
#  kube-proxy: {logFile: /var/log/kube-proxy.log}

# Images to carry, pin and load on nodes, written like a base.
#extraImages: []

# Manifests that a node's KUBE_ADDONS can turn on, such as {logging: fluentd.yaml}.
#addons: {}

# Helm charts to install, in order, such as [{name: shop, chart: charts/shop}]. See docs/vendor/charts.md.
#charts: []

# What a site sees of the release. It names the one file.
#product: {name: acme-shop, version: 2.1.0}
# Public keys whose files a node takes next, such as [release.pub]. The default is the key that signs this one.
#trust: []
# Files for every node, such as {/etc/kubernetes/audit.yaml: audit.yaml}.
#files: {}
# Defaults for each node's kube-env, such as {KUBE_BUILTINS: all}.
#kubeEnv: {}

# gzip, or zstd for the OCI layout and registries.
#compression: gzip

# Flags for every node. They are checked against the binary.
#args:
#  kube-proxy: [--v=2]
`
