package component

import "hyperpack/internal/args"

const (
	loopback = "127.0.0.1"
	// EtcdClientURL is where the embedded etcd listens. It serves one machine, so it stays on loopback
	// and survives a change of the node's name or address.
	EtcdClientURL = "https://" + loopback + ":2379"
	etcdPeerURL   = "https://" + loopback + ":2380"
	// CAFile is the cluster's certificate authority.
	CAFile = PKIDir + "/ca.crt"
)

func apiServer() *Server {
	return &Server{
		ControlPlane: true, ArgsKey: "KUBE_APISERVER_ARGS",
		Flags: args.List{
			args.New("allow-privileged", "true"),
			args.New("authorization-mode", "Node,RBAC"),
			args.New("client-ca-file", CAFile),
			args.New("enable-admission-plugins", "NodeRestriction"),
			args.New("enable-bootstrap-token-auth", "true"),
			args.New("kubelet-client-certificate", PKIDir+"/apiserver-kubelet-client.crt"),
			args.New("kubelet-client-key", PKIDir+"/apiserver-kubelet-client.key"),
			args.New("kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname"),
			args.New("profiling", "false"),
			args.New("proxy-client-cert-file", PKIDir+"/front-proxy-client.crt"),
			args.New("proxy-client-key-file", PKIDir+"/front-proxy-client.key"),
			args.New("requestheader-allowed-names", "front-proxy-client"),
			args.New("requestheader-client-ca-file", PKIDir+"/front-proxy-ca.crt"),
			args.New("requestheader-extra-headers-prefix", "X-Remote-Extra-"),
			args.New("requestheader-group-headers", "X-Remote-Group"),
			args.New("requestheader-username-headers", "X-Remote-User"),
			args.New("service-account-key-file", PKIDir+"/sa.pub"),
			args.New("service-account-signing-key-file", PKIDir+"/sa.key"),
			// Without a grace period, open watches hold up every shutdown for a minute.
			args.New("shutdown-watch-termination-grace-period", "2s"),
			args.New("tls-cert-file", PKIDir+"/apiserver.crt"),
			args.New("tls-private-key-file", PKIDir+"/apiserver.key"),
		},
		Health: Health{Scheme: "https", Host: loopback, Port: 6443, Live: "/livez", Ready: "/readyz", HostFlag: "bind-address", PortFlag: "secure-port"},
		Notify: true, After: []string{Etcd + ".service"},
		// For port 443, and for an outside etcd's client key that another user owns.
		Capabilities: []string{"NET_BIND_SERVICE", "DAC_READ_SEARCH"},
		CPU:          "250m", Memory: "256Mi",
		// As a folder, so that the server sees a renewed certificate.
		Mounts: []Mount{{Path: PKIDir}},
	}
}

// controllerFlags are shared by the two servers that act on the API server's objects.
func controllerFlags(kubeconfig string) args.List {
	return args.List{
		args.New("authentication-kubeconfig", kubeconfig),
		args.New("authorization-kubeconfig", kubeconfig),
		args.New("bind-address", loopback),
		args.New("kubeconfig", kubeconfig),
		args.New("profiling", "false"),
	}
}

func controllerManager() *Server {
	return &Server{
		ControlPlane: true, ArgsKey: "KUBE_CONTROLLER_MANAGER_ARGS",
		Flags: append(controllerFlags(ControllerManagerKubeconfig),
			args.New("allocate-node-cidrs", "true"),
			args.New("client-ca-file", CAFile),
			args.New("cluster-signing-cert-file", CAFile),
			args.New("cluster-signing-key-file", PKIDir+"/ca.key"),
			args.New("controllers", "*,bootstrapsigner,tokencleaner"),
			args.New("flex-volume-plugin-dir", VolumePluginDir),
			args.New("requestheader-client-ca-file", PKIDir+"/front-proxy-ca.crt"),
			args.New("root-ca-file", CAFile),
			args.New("service-account-private-key-file", PKIDir+"/sa.key"),
			args.New("use-service-account-credentials", "true"),
		),
		Health: Health{Scheme: "https", Host: loopback, Port: 10257, Live: "/healthz", HostFlag: "bind-address", PortFlag: "secure-port"},
		After:  []string{APIServer + ".service"},
		CPU:    "200m", Memory: "64Mi",
		Mounts: []Mount{{Path: PKIDir}},
	}
}

func scheduler() *Server {
	return &Server{
		ControlPlane: true, ArgsKey: "KUBE_SCHEDULER_ARGS",
		Flags:  controllerFlags(SchedulerKubeconfig),
		Health: Health{Scheme: "https", Host: loopback, Port: 10259, Live: "/livez", Ready: "/readyz", HostFlag: "bind-address", PortFlag: "secure-port"},
		After:  []string{APIServer + ".service"},
		CPU:    "100m", Memory: "32Mi",
	}
}

func proxy() *Server {
	return &Server{
		ArgsKey: "KUBE_PROXY_ARGS",
		Flags:   args.List{args.New("kubeconfig", ProxyKubeconfig)},
		// Its /healthz also fails while the node is being deleted, which no restart mends.
		Health:     Health{Scheme: "http", Host: loopback, Port: 10256, Live: "/livez", Ready: "/healthz", HostFlag: "healthz-bind-address", PortFlag: "healthz-port"},
		After:      []string{APIServer + ".service"},
		Privileged: true,
		CPU:        "100m", Memory: "32Mi",
		Mounts: []Mount{
			{Path: "/run/xtables.lock", File: true, Writable: true, Create: true},
			{Path: ModulesDir, Optional: true},
		},
	}
}

func kubelet() *Server {
	return &Server{
		ArgsKey: "KUBELET_ARGS",
		Flags: args.List{
			args.New("bootstrap-kubeconfig", BootstrapKubeconfig),
			args.New("config", KubeletConfigFile),
			args.New("config-dir", KubeletDropInDir),
			args.New("kubeconfig", KubeletKubeconfig),
		},
		Health:     Health{Scheme: "http", Host: loopback, Port: 10248, Live: "/healthz", HostFlag: "healthz-bind-address", PortFlag: "healthz-port"},
		Notify:     true,
		After:      []string{"containerd.service", "crio.service", "docker.service", "cri-docker.service", "hyperkube-load-images.service"},
		Privileged: true,
	}
}

func etcd() *Server {
	const pki = PKIDir + "/etcd"
	return &Server{
		ControlPlane: true, ArgsKey: "ETCD_ARGS",
		Flags: args.List{
			args.New("advertise-client-urls", EtcdClientURL),
			args.New("cert-file", pki+"/server.crt"),
			args.New("client-cert-auth", "true"),
			args.New("initial-advertise-peer-urls", etcdPeerURL),
			args.New("key-file", pki+"/server.key"),
			args.New("listen-client-urls", EtcdClientURL),
			args.New("listen-metrics-urls", "http://"+loopback+":2381"),
			args.New("listen-peer-urls", etcdPeerURL),
			args.New("name", "hyperkube"),
			args.New("peer-cert-file", pki+"/peer.crt"),
			args.New("peer-client-cert-auth", "true"),
			args.New("peer-key-file", pki+"/peer.key"),
			args.New("peer-trusted-ca-file", pki+"/ca.crt"),
			args.New("trusted-ca-file", pki+"/ca.crt"),
			args.New("watch-progress-notify-interval", "5s"),
		},
		Health: Health{Scheme: "http", Host: loopback, Port: 2381, Live: "/livez", Ready: "/readyz", HostFlag: "listen-metrics-urls"},
		Notify: true,
		// For a data folder that another user owns.
		Capabilities: []string{"DAC_OVERRIDE"},
		CPU:          "100m", Memory: "100Mi",
		Mounts: []Mount{{Path: pki}},
	}
}
