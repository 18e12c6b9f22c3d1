package flagcheck

import (
	"strings"

	"hyperpack/internal/model/component"
)

// Retirement is a group of flags that no supported version has.
type Retirement struct {
	Components []string
	Flags      []string
	// RenamedTo takes the same value today.
	RenamedTo string
	Why       string
}

const useKubeconfig = "use a kubeconfig (--kubeconfig), which hyperkube writes from KUBERNETES_MASTER_NAME in kube-env"

// Retirements returns what is known of removed flags. The end-to-end tests hold it against a real record.
func Retirements() []Retirement {
	var (
		apiServer   = []string{component.APIServer}
		controllers = []string{component.ControllerManager}
		scheduler   = []string{component.Scheduler}
		proxy       = []string{component.Proxy}
		kubelet     = []string{component.Kubelet}
		etcd        = []string{component.Etcd}
		leaders     = []string{component.ControllerManager, component.Scheduler}
		kubernetes  = []string{component.APIServer, component.ControllerManager, component.Scheduler, component.Proxy, component.Kubelet}
	)
	gone := func(components []string, flags, why string) Retirement {
		return Retirement{Components: components, Flags: strings.Fields(flags), Why: why}
	}
	renamed := func(components []string, flags, to string) Retirement {
		return Retirement{Components: components, Flags: strings.Fields(flags), RenamedTo: to, Why: "it was renamed"}
	}
	return []Retirement{
		gone(kubernetes, "logtostderr alsologtostderr stderrthreshold log-backtrace-at add-dir-header one-output "+
			"skip-headers skip-log-headers",
			"logs always go to standard error, so remove it"),
		gone(kubernetes, "log-dir log-file log-file-max-size",
			"logs always go to standard error; for a static pod's log file, set images.NAME.logFile in the spec"),

		gone(kubelet, "api-servers auth-path require-kubeconfig", useKubeconfig),
		gone(kubelet, "allow-privileged host-network-sources host-pid-sources host-ipc-sources",
			"the API server and Pod Security admission decide what a pod may do, so remove it"),
		gone(kubelet, "configure-cbr0 reconcile-cidr network-plugin network-plugin-dir network-plugin-mtu "+
			"cni-bin-dir cni-conf-dir cni-cache-dir non-masquerade-cidr experimental-flannel-overlay",
			"pod networks are set up by CNI plugins, which the container runtime configures, so remove it"),
		gone(kubelet, "docker-endpoint docker-exec-handler docker-disable-shared-pid container-runtime "+
			"image-pull-progress-deadline enable-cri rkt-path rkt-api-endpoint rkt-stage1-image",
			"the kubelet reaches every runtime through CRI; set CONTAINER_RUNTIME_ENDPOINT in kube-env if it is not containerd"),
		gone(kubelet, "cadvisor-port enable-cadvisor-json-endpoints",
			"cAdvisor has no port of its own; read /metrics/cadvisor on the kubelet's"),
		gone(kubelet, "pod-infra-container-image", "the container runtime chooses the sandbox image, so remove it"),
		gone(kubelet, "nosystemd babysit-daemons", "the kubelet no longer supervises other daemons, so remove it"),
		gone(kubelet, "register-schedulable", "register the node with a taint instead (--register-with-taints)"),
		gone(kubelet, "low-diskspace-threshold-mb outofdisk-transition-frequency", "eviction thresholds took its place (--eviction-hard)"),
		gone(kubelet, "cloud-config", "cloud providers have left Kubernetes; give it to your cloud's cloud-controller-manager"),
		gone(kubelet, "dynamic-config-dir", "dynamic configuration was removed; put files in "+component.KubeletDropInDir),
		gone(kubelet, "containerized keep-terminated-pod-volumes enable-custom-metrics master-service-namespace",
			"its feature was removed, so remove it"),
		renamed(kubelet, "system-container", "system-cgroups"),
		renamed(kubelet, "resource-container", "kubelet-cgroups"),
		renamed(kubelet, "experimental-bootstrap-kubeconfig", "bootstrap-kubeconfig"),
		renamed(kubelet, "experimental-fail-swap-on", "fail-swap-on"),
		renamed(kubelet, "experimental-allowed-unsafe-sysctls", "allowed-unsafe-sysctls"),

		gone(apiServer, "insecure-bind-address insecure-port address port",
			"the insecure port (8080) is gone, and clients use a kubeconfig for the secure one "+
				"(--bind-address, --secure-port), so remove it"),
		gone(apiServer, "cloud-provider cloud-config", "the API server has no cloud provider; run your cloud's cloud-controller-manager"),
		gone(apiServer, "basic-auth-file", "passwords are no longer accepted; use client certificates, tokens or OIDC"),
		gone(apiServer, "kubelet-https", "the API server always reaches kubelets by HTTPS, so remove it"),
		gone(apiServer, "ssh-user ssh-keyfile", "SSH tunnels were removed; use Konnectivity (--egress-selector-config-file)"),
		gone(apiServer, "etcd-config etcd-quorum-read storage-versions cluster-name long-running-request-regexp "+
			"target-ram-mb enable-swagger-ui repair-malformed-updates master-service-namespace",
			"its feature was removed or is automatic, so remove it"),
		renamed([]string{component.APIServer, component.ControllerManager}, "portal-net", "service-cluster-ip-range"),
		renamed(apiServer, "public-address-override", "bind-address"),
		renamed(apiServer, "service-node-ports", "service-node-port-range"),
		renamed(apiServer, "experimental-encryption-provider-config", "encryption-provider-config"),
		renamed(apiServer, "service-account-api-audiences", "api-audiences"),

		gone(leaders, "address port",
			"the insecure port is gone, and health and metrics are on the secure one (--bind-address, --secure-port), "+
				"so remove it"),
		gone(controllers, "machines minion-regexp sync-nodes", "kubelets register their own nodes, so remove it"),
		gone(controllers, "pod-eviction-timeout",
			"a pod's tolerations decide when it leaves a failed node; "+
				"the API server's --default-unreachable-toleration-seconds sets their default"),
		gone(controllers, "insecure-experimental-approve-all-kubelet-csrs-for-group",
			"RBAC decides which certificate requests are approved, so remove it"),
		renamed(controllers, "experimental-cluster-signing-duration", "cluster-signing-duration"),
		gone(scheduler, "algorithm-provider policy-config-file policy-configmap policy-configmap-namespace "+
			"use-legacy-policy-config scheduler-name",
			"scheduling is set in a KubeSchedulerConfiguration file (--config)"),

		gone(proxy, "resource-container", "its unit or pod decides the cgroup, so remove it"),
		gone(proxy, "legacy-userspace-proxy proxy-port-range udp-timeout", "the userspace proxy was removed, so remove it"),
		gone(proxy, "conntrack-max", "the limit is now set per core (--conntrack-max-per-core, --conntrack-min)"),
		renamed(proxy, "cleanup-iptables", "cleanup"),

		gone(etcd, "addr bind-addr peer-addr peer-bind-addr",
			"etcd takes URLs (--listen-client-urls, --advertise-client-urls, --listen-peer-urls)"),
		gone(etcd, "enable-v2", "the v2 API was removed, so remove it"),
		gone(etcd, "debug", "set --log-level=debug"),
		renamed(etcd, "ca-file", "trusted-ca-file"),
		renamed(etcd, "peer-ca-file", "peer-trusted-ca-file"),
	}
}
