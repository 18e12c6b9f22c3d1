package machine

import (
	"context"
	"strings"
)

const (
	timesyncd = "systemd-timesyncd.service"
	// timesyncdMark exists once timesyncd has had an answer since the machine booted.
	timesyncdMark = "/run/systemd/timesync/synchronized"
)

// timeServices are the units that set the clock, under the names that distributions give them.
var timeServices = []string{
	timesyncd, "chrony.service", "chronyd.service", "ntp.service", "ntpd.service", "ntpsec.service", "openntpd.service", "ntpd-rs.service",
}

// TimeService returns the unit that is running to set the clock, or "".
func (m *Machine) TimeService(ctx context.Context) string {
	if !m.HasSystemd() {
		return ""
	}
	for _, name := range timeServices {
		if unit, err := m.Units.Show(ctx, name); err == nil && unit.Running() {
			return name
		}
	}
	return ""
}

// ClockIsSynchronized reports whether a TimeService has set the clock.
func (m *Machine) ClockIsSynchronized(ctx context.Context, service string) bool {
	if service == "" || service == timesyncd {
		return service != "" && m.Exists(timesyncdMark)
	}
	answer, _ := Ask(ctx, func(ctx context.Context) (string, error) {
		return m.Run(ctx, "timedatectl", "show", "--property=NTPSynchronized", "--value")
	})
	return strings.TrimSpace(answer) == "yes"
}
