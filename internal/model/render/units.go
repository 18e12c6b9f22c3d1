package render

import (
	"fmt"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/systemd"
)

// ArgsVariable holds a server's flags. Its unit sets it to the release's, and the server's file in
// component.ArgsDir replaces those with the node's.
const ArgsVariable = "HYPERKUBE_ARGS"

// unitMarker opens every unit, and tells it from another package's.
const unitMarker = "Part of hyperkube"

// UnitEnvironment returns the optional environment files that a server's unit reads, and the variables
// whose words make its command line. In both, a later one wins.
func UnitEnvironment(c component.Component) (files, variables []string) {
	files, variables = []string{c.ArgsFile()}, []string{ArgsVariable, "KUBE_LOG_LEVEL", "DAEMON_ARGS"}
	switch c.Name {
	case component.Kubelet:
		files = append(files, "/var/lib/kubelet/kubeadm-flags.env")
		variables = []string{ArgsVariable, "KUBELET_KUBEADM_ARGS", "KUBE_LOG_LEVEL", "KUBELET_EXTRA_ARGS", "DAEMON_ARGS"}
	case component.Etcd:
		// KUBE_LOG_LEVEL is --v, which means nothing to etcd.
		variables = []string{ArgsVariable, "DAEMON_ARGS"}
	}
	return append(append(files, component.ConfigDir+"/config"), operatorFiles(c)...), variables
}

func operatorFiles(c component.Component) []string {
	return []string{"/etc/default/" + c.Name, "/etc/sysconfig/" + c.Name}
}

// unit returns a server's unit. It is the same on every node, so it can live on a read-only /usr.
func (n *node) unit(c component.Component) systemd.Unit {
	set := systemd.Set
	files, variables := UnitEnvironment(c)
	unit := systemd.Unit{
		Comment: fmt.Sprintf(unitMarker+" %s. To add flags, set DAEMON_ARGS in %s.\nFor anything else, run: systemctl edit %s", n.release.Tag, operatorFiles(c)[0], c.Name),
		Unit: []systemd.Setting{
			set("Description", c.Name+": "+c.Summary),
			set("Documentation", documentation(c)),
			set("Wants", "network-online.target"),
			set("After", strings.Join(append([]string{"network-online.target"}, c.Server.After...), " ")),
			set("StartLimitIntervalSec", "0"),
		},
		Install: []systemd.Setting{set("WantedBy", "multi-user.target")},
	}

	// An enabled unit waits quietly until something configures it, and never runs beside its static pod.
	configured := c.ArgsFile()
	if c.Name == component.Kubelet {
		configured = component.KubeletConfigFile
	}
	for _, file := range append([]string{configured}, operatorFiles(c)...) {
		unit.Unit = append(unit.Unit, set("ConditionPathExists", "|"+file))
	}
	if c.HasImage {
		unit.Unit = append(unit.Unit, set("ConditionPathExists", "!"+c.ManifestFile()))
	}

	kind := "exec"
	if c.Server.Notify {
		kind = "notify"
	}
	unit.Service = []systemd.Setting{set("Type", kind), systemd.EnvironmentWords(ArgsVariable, n.flags(c).Words())}
	// Set, though empty, so that systemd does not log each as missing.
	for _, name := range variables[1:] {
		unit.Service = append(unit.Service, systemd.Environment(name, ""))
	}
	for _, file := range files {
		unit.Service = append(unit.Service, set("EnvironmentFile", "-"+file))
	}
	unit.Service = append(unit.Service,
		systemd.Exec("ExecStart", []string{component.BinDir + "/" + c.Name}, variables...),
		set("Restart", "always"),
		set("RestartSec", "2s"),
		set("TimeoutStartSec", "4min"),
		set("LimitNOFILE", "1048576"),
		set("TasksMax", "infinity"),
	)
	unit.Service = append(unit.Service, confinement(c)...)
	return unit
}

func documentation(c component.Component) string {
	if c.Name == component.Etcd {
		return "https://etcd.io/docs/"
	}
	return "https://kubernetes.io/docs/reference/command-line-tools-reference/" + c.Name + "/"
}

// confinement returns as much of a sandbox as the server can work in.
func confinement(c component.Component) []systemd.Setting {
	set := systemd.Set
	switch c.Name {
	case component.Kubelet:
		// Pods need the kubelet's mounts, so it gets no mount namespace; and helpers that it starts
		// for volumes must outlive a restart.
		return []systemd.Setting{
			set("KillMode", "process"),
			set("WatchdogSec", "2min"),
			// The kubelet fails if its drop-in folder is missing.
			set("ConfigurationDirectory", strings.TrimPrefix(component.KubeletDropInDir, "/etc/")),
		}
	case component.Proxy:
		// It loads modules and writes sysctls.
		return []systemd.Setting{set("ProtectSystem", "full"), set("ProtectHome", "read-only"), set("PrivateTmp", "yes"), set("NoNewPrivileges", "yes")}
	}
	var capabilities []string
	for _, name := range c.Server.Capabilities {
		capabilities = append(capabilities, "CAP_"+name)
	}
	// ProtectSystem is not strict, since flags may name any folder for data or audit logs.
	settings := []systemd.Setting{
		set("OOMScoreAdjust", "-997"),
		set("CapabilityBoundingSet", strings.Join(capabilities, " ")),
		set("ProtectSystem", "full"),
		set("RestrictAddressFamilies", "AF_UNIX AF_INET AF_INET6 AF_NETLINK"),
		set("SystemCallArchitectures", "native"),
	}
	if c.Name != component.Etcd {
		// ETCD_DATA_DIR may be below /home, where some images mount their data disk.
		settings = append(settings, set("ProtectHome", "read-only"))
	}
	for _, key := range []string{
		"NoNewPrivileges", "PrivateTmp", "PrivateDevices", "ProtectKernelTunables", "ProtectKernelModules",
		"ProtectControlGroups", "RestrictNamespaces", "RestrictRealtime", "RestrictSUIDSGID", "LockPersonality",
	} {
		settings = append(settings, set(key, "yes"))
	}
	return settings
}
