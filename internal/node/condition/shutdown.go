package condition

import (
	"context"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/component"
)

// probeShutdown asks logind whether the kubelet holds the lock that delays a shutdown. A kubelet that
// could not take it says so once in its log, and runs on.
func probeShutdown(ctx context.Context, s *Subject) Finding {
	const lister = "systemd-inhibit"
	period, _ := time.ParseDuration(strings.Trim(s.kubeletSetting("", "shutdownGracePeriod"), `"`))
	if unit, err := s.Units.Show(ctx, component.Kubelet+".service"); err != nil || unit.State != "active" || period == 0 || !s.Programs.Has(lister) {
		return Finding{}
	}
	locks, err := s.Run(ctx, lister, "--list", "--no-pager")
	switch {
	case err != nil:
		return warning("pods get no time to stop at a shutdown, since systemd-logind does not answer",
			"install the package dbus, run `systemctl unmask systemd-logind`, and reboot")
	case !slices.Contains(strings.Fields(locks), component.Kubelet):
		return warning("pods get no time to stop at a shutdown, since the kubelet has no lock from systemd-logind",
			"run `systemctl restart kubelet`; if that does not help, `journalctl -u kubelet --grep 'shutdown manager'` says why")
	}
	return passed("it waits up to %s for pods to stop", period)
}
