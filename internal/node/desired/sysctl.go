package desired

import (
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/model/render"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
)

// hostSysctl returns the highest number that the host's own files give a sysctl, or 0.
func hostSysctl(m *machine.Machine, name string) (highest int) {
	files := []string{"/etc/sysctl.conf"}
	for _, dir := range []string{"/etc", "/run", "/usr/local/lib", "/usr/lib"} {
		files = append(files, m.Glob(dir+"/sysctl.d/*.conf")...)
	}
	for _, file := range files {
		if file != render.SysctlFile {
			highest = max(highest, sysctlIn(m.Text(file), name))
		}
	}
	return highest
}

// sysctlIn returns the number that a file in the format of sysctl.d gives a sysctl, or 0.
func sysctlIn(text, name string) (number int) {
	for line := range strings.Lines(text) {
		key, value, _ := strings.Cut(line, "=")
		if strings.ReplaceAll(strings.TrimPrefix(strings.TrimSpace(key), "-"), "/", ".") == name {
			number, _ = strconv.Atoi(strings.TrimSpace(value))
		}
	}
	return number
}

// inotifyInstances counts the files too: at boot, ours has overridden those that sort before it.
func inotifyInstances(m *machine.Machine) int {
	now, _ := strconv.Atoi(strings.TrimSpace(m.Text("/proc/sys/fs/inotify/max_user_instances")))
	return max(now, hostSysctl(m, render.InotifyInstances))
}

// takesRA returns the interfaces whose router advertisements the kernel takes, or took until set-up turned
// forwarding on. systemd-networkd and NetworkManager take them in its place, and do not mind forwarding.
func takesRA(m *machine.Machine) (devices []string) {
	if hostSysctl(m, render.IPv6Forwarding) > 0 {
		// It is a router by its own choice.
		return nil
	}
	for _, own := range m.Kernel.Addresses() {
		accepts := strings.TrimSpace(m.Text("/proc/sys/net/ipv6/conf/" + own.Device + "/accept_ra"))
		if own.IP.IsGlobalUnicast() && podnet.LeadsOut(own.Device) && (accepts == "1" || accepts == "2") {
			devices = append(devices, own.Device)
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}
