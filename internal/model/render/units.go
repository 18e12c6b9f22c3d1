package render

import (
	"cmp"
	"fmt"
	"slices"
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
	service := c.Server.Service
	return slices.Concat([]string{c.ArgsFile()}, service.EnvironmentFiles, []string{component.ConfigDir + "/config"}, operatorFiles(c)),
		slices.Concat([]string{ArgsVariable}, service.Variables, []string{"DAEMON_ARGS"})
}

func operatorFiles(c component.Component) []string {
	return []string{"/etc/default/" + c.Name, "/etc/sysconfig/" + c.Name}
}

// unit returns a server's unit. It is the same on every node, so it can live on a read-only /usr.
func (n *node) unit(c component.Component) systemd.Unit {
	set := systemd.Set
	files, variables := UnitEnvironment(c)
	unit := systemd.Unit{
		Comment: fmt.Sprintf(unitMarker+" %s. To add flags, set DAEMON_ARGS in %s.\n"+
			"For anything else, run: systemctl edit %s", n.release.Tag, operatorFiles(c)[0], c.Name),
		Unit: []systemd.Setting{
			set("Description", c.Name+": "+c.Summary),
			set("Documentation", c.Server.Service.Documentation),
			set("Wants", "network-online.target"),
			set("After", strings.Join(append([]string{"network-online.target"}, c.Server.After...), " ")),
			set("StartLimitIntervalSec", "0"),
		},
		Install: []systemd.Setting{set("WantedBy", "multi-user.target")},
	}

	// An enabled unit waits quietly until something configures it, and never runs beside its static pod.
	configured := cmp.Or(c.Server.Service.ConfiguredBy, c.ArgsFile())
	for _, file := range append([]string{configured}, operatorFiles(c)...) {
		unit.Unit = append(unit.Unit, set("ConditionPathExists", "|"+file))
	}
	if c.IsStaticPod() {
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
	if !c.Server.Privileged {
		unit.Service = append(unit.Service, sandbox(c)...)
	}
	for _, line := range c.Server.Service.Settings {
		key, value, _ := strings.Cut(line, "=")
		unit.Service = append(unit.Service, set(key, value))
	}
	return unit
}

// sandbox confines a server that does not manage the host.
func sandbox(c component.Component) []systemd.Setting {
	set := systemd.Set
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
	if !c.Server.Service.WritesHome {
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
