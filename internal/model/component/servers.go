package component

import (
	"strings"

	"hyperpack/internal/model/flaglist"
)

const (
	loopback = "127.0.0.1"
	// EtcdClientURL is where the embedded etcd listens. It serves one machine, so it stays on loopback
	// and survives a change of the node's name or address.
	EtcdClientURL = "https://" + loopback + ":2379"
	etcdPeerURL   = "https://" + loopback + ":2380"
	// CAFile is the cluster's certificate authority.
	CAFile = PKIDir + "/ca.crt"
)

// kubeService returns the particulars that the units of Kubernetes' own servers share.
func kubeService(name string, settings ...string) Service {
	return Service{
		Documentation: "https://kubernetes.io/docs/reference/command-line-tools-reference/" + name + "/",
		Variables:     []string{"KUBE_LOG_LEVEL"}, Settings: settings,
	}
}

func apiServer() *Server {
	return &Server{
		ControlPlane: true, StartOrder: 20, Essential: true, ArgsKey: "KUBE_APISERVER_ARGS",
		Flags: flaglist.List{
			flaglist.New("allow-privileged", "true"),
			flaglist.New("authorization-mode", "Node,RBAC"),
			flaglist.New("client-ca-file", CAFile),
			flaglist.New("enable-admission-plugins", "NodeRestriction"),
			flaglist.New("enable-bootstrap-token-auth", "true"),
			flaglist.New("kubelet-client-certificate", PKIDir+"/apiserver-kubelet-client.crt"),
			flaglist.New("kubelet-client-key", PKIDir+"/apiserver-kubelet-client.key"),
			flaglist.New("kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname"),
			flaglist.New("profiling", "false"),
			flaglist.New("proxy-client-cert-file", PKIDir+"/front-proxy-client.crt"),
			flaglist.New("proxy-client-key-file", PKIDir+"/front-proxy-client.key"),
			flaglist.New("requestheader-allowed-names", "front-proxy-client"),
			flaglist.New("requestheader-client-ca-file", PKIDir+"/front-proxy-ca.crt"),
			flaglist.New("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
			flaglist.New("requestheader-group-headers", "X-Remote-Group"),
			flaglist.New("requestheader-username-headers", "X-Remote-User"),
			flaglist.New("service-account-key-file", PKIDir+"/sa.pub"),
			flaglist.New("service-account-signing-key-file", PKIDir+"/sa.key"),
			// Without a grace period, open watches hold up every shutdown for a minute.
			flaglist.New("shutdown-watch-termination-grace-period", "2s"),
			flaglist.New("tls-cert-file", PKIDir+"/apiserver.crt"),
			flaglist.New("tls-private-key-file", PKIDir+"/apiserver.key"),
		},
		Health: Health{
			Scheme: "https", Host: loopback, Port: 6443, Live: "/livez", Ready: "/readyz",
			HostFlag: "bind-address", PortFlag: "secure-port",
		},
		Notify: true, After: []string{Etcd + ".service"}, Service: kubeService(APIServer),
		// For port 443, and for an outside etcd's client key that another user owns.
		Capabilities: []string{"NET_BIND_SERVICE", "DAC_READ_SEARCH"},
		StaticPod:    true, CPU: "250m", Memory: "256Mi",
		FromKubelet: PodField{Flag: "advertise-address", Variable: "HOST_IP", Field: "status.hostIP"},
		// As a folder, so that the server sees a renewed certificate.
		Mounts: []Mount{{Path: PKIDir}},
	}
}

// controllerFlags are shared by the two servers that act on the API server's objects.
func controllerFlags(kubeconfig string) flaglist.List {
	return flaglist.List{
		flaglist.New("authentication-kubeconfig", kubeconfig),
		flaglist.New("authorization-kubeconfig", kubeconfig),
		flaglist.New("bind-address", loopback),
		flaglist.New("kubeconfig", kubeconfig),
		flaglist.New("profiling", "false"),
	}
}

func controllerManager() *Server {
	return &Server{
		ControlPlane: true, StartOrder: 30, Essential: true, ArgsKey: "KUBE_CONTROLLER_MANAGER_ARGS",
		Flags: append(controllerFlags(ControllerManagerKubeconfig),
			flaglist.New("allocate-node-cidrs", "true"),
			flaglist.New("client-ca-file", CAFile),
			flaglist.New("cluster-signing-cert-file", CAFile),
			flaglist.New("cluster-signing-key-file", PKIDir+"/ca.key"),
			flaglist.New("controllers", "*,bootstrapsigner,tokencleaner"),
			flaglist.New("flex-volume-plugin-dir", VolumePluginDir),
			// No controller starts until some 45 have their accounts, at three requests each. The steady rate stays.
			flaglist.New("kube-api-burst", "200"),
			flaglist.New("requestheader-client-ca-file", PKIDir+"/front-proxy-ca.crt"),
			flaglist.New("root-ca-file", CAFile),
			flaglist.New("service-account-private-key-file", PKIDir+"/sa.key"),
			flaglist.New("use-service-account-credentials", "true"),
		),
		Health: Health{
			Scheme: "https", Host: loopback, Port: 10257, Live: "/healthz",
			HostFlag: "bind-address", PortFlag: "secure-port",
		},
		After:     []string{APIServer + ".service"},
		Service:   kubeService(ControllerManager),
		StaticPod: true, CPU: "200m", Memory: "64Mi",
		Mounts: []Mount{{Path: PKIDir}},
	}
}

func scheduler() *Server {
	return &Server{
		ControlPlane: true, StartOrder: 40, Essential: true, ArgsKey: "KUBE_SCHEDULER_ARGS",
		Flags: controllerFlags(SchedulerKubeconfig),
		Health: Health{
			Scheme: "https", Host: loopback, Port: 10259, Live: "/livez", Ready: "/readyz",
			HostFlag: "bind-address", PortFlag: "secure-port",
		},
		After:     []string{APIServer + ".service"},
		Service:   kubeService(Scheduler),
		StaticPod: true, CPU: "100m", Memory: "32Mi",
	}
}

func proxy() *Server {
	return &Server{
		StartOrder: 60, ArgsKey: "KUBE_PROXY_ARGS",
		Without: "the release has no kube-proxy, so Services need a CNI that replaces it",
		Flags:   flaglist.List{flaglist.New("kubeconfig", ProxyKubeconfig)},
		// Its /healthz also fails while the node is being deleted, which no restart fixes.
		Health: Health{
			Scheme: "http", Host: loopback, Port: 10256, Live: "/livez", Ready: "/healthz",
			HostFlag: "healthz-bind-address", PortFlag: "healthz-port",
		},
		After:      []string{APIServer + ".service"},
		Privileged: true,
		// It loads modules and writes sysctls.
		Service:   kubeService(Proxy, "ProtectSystem=full", "ProtectHome=read-only", "PrivateTmp=yes", "NoNewPrivileges=yes"),
		StaticPod: true, CPU: "100m", Memory: "32Mi",
		// This keeps its idea of the node the kubelet's.
		FromKubelet: PodField{Flag: "hostname-override", Variable: "NODE_NAME", Field: "spec.nodeName"},
		Mounts: []Mount{
			{Path: "/run/xtables.lock", File: true, Writable: true, Create: true},
			{Path: ModulesDir, Optional: true},
		},
	}
}

func kubelet() *Server {
	// Pods need the kubelet's mounts, so it gets no mount namespace; helpers that it starts for volumes
	// must outlive a restart; and it fails if its drop-in folder is missing.
	service := kubeService(Kubelet, "KillMode=process", "WatchdogSec=2min",
		"ConfigurationDirectory="+strings.TrimPrefix(KubeletDropInDir, "/etc/"))
	service.ConfiguredBy = KubeletConfigFile
	service.EnvironmentFiles = []string{"/var/lib/kubelet/kubeadm-flags.env"}
	service.Variables = []string{"KUBELET_KUBEADM_ARGS", "KUBE_LOG_LEVEL", "KUBELET_EXTRA_ARGS"}
	return &Server{
		StartOrder: 50, Essential: true, ArgsKey: "KUBELET_ARGS", Service: service,
		Flags: flaglist.List{
			flaglist.New("bootstrap-kubeconfig", BootstrapKubeconfig),
			flaglist.New("config", KubeletConfigFile),
			flaglist.New("config-dir", KubeletDropInDir),
			flaglist.New("kubeconfig", KubeletKubeconfig),
		},
		Health: Health{
			Scheme: "http", Host: loopback, Port: 10248, Live: "/healthz",
			HostFlag: "healthz-bind-address", PortFlag: "healthz-port",
		},
		Notify:     true,
		After:      []string{"containerd.service", "crio.service", "docker.service", "cri-docker.service", "hyperkube-load-images.service"},
		Privileged: true,
	}
}

func etcd() *Server {
	const pki = PKIDir + "/etcd"
	return &Server{
		ControlPlane: true, StartOrder: 10, Essential: true, ArgsKey: "ETCD_ARGS",
		Flags: flaglist.List{
			flaglist.New("advertise-client-urls", EtcdClientURL),
			flaglist.New("cert-file", pki+"/server.crt"),
			flaglist.New("client-cert-auth", "true"),
			// A member whose data differs from the others' then does not start, and so serves none of it.
			flaglist.New(flaglist.FeatureGates, "InitialCorruptCheck=true"),
			flaglist.New("initial-advertise-peer-urls", etcdPeerURL),
			flaglist.New("key-file", pki+"/server.key"),
			flaglist.New("listen-client-urls", EtcdClientURL),
			flaglist.New("listen-metrics-urls", "http://"+loopback+":2381"),
			flaglist.New("listen-peer-urls", etcdPeerURL),
			flaglist.New("name", "hyperkube"),
			flaglist.New("peer-cert-file", pki+"/peer.crt"),
			flaglist.New("peer-client-cert-auth", "true"),
			flaglist.New("peer-key-file", pki+"/peer.key"),
			flaglist.New("peer-trusted-ca-file", pki+"/ca.crt"),
			flaglist.New("trusted-ca-file", pki+"/ca.crt"),
			flaglist.New("watch-progress-notify-interval", "5s"),
		},
		Health: Health{
			Scheme: "http", Host: loopback, Port: 2381, Live: "/livez", Ready: "/readyz",
			HostFlag: "listen-metrics-urls", MutualTLS: true,
		},
		// ETCD_DATA_DIR may be below /home, where some images mount their data disk.
		Service: Service{Documentation: "https://etcd.io/docs/", WritesHome: true},
		Notify:  true,
		// For a data folder that another user owns.
		Capabilities: []string{"DAC_OVERRIDE"},
		StaticPod:    true, CPU: "100m", Memory: "100Mi",
		Mounts: []Mount{{Path: pki}},
	}
}
