package host

import (
	"context"
	"strings"
	"time"
)

// HasSystemd reports whether the machine was booted with systemd.
func HasSystemd() bool { return Exists("/run/systemd/system") }

// Systemctl runs systemctl.
func Systemctl(ctx context.Context, args ...string) error {
	_, err := Run(ctx, append([]string{"systemctl"}, args...)...)
	return err
}

// Unit is what systemd knows of a unit.
type Unit struct {
	Name string
	// Exists is false for a unit that has no file.
	Exists, Enabled bool
	// State is active, inactive, activating, deactivating or failed.
	State string
	// Invocation differs for each start of the unit.
	Invocation string
}

// Running reports whether the unit runs, or is on its way up or down.
func (u Unit) Running() bool { return u.State != "inactive" && u.State != "failed" }

// ShowUnit asks systemd about a unit.
func ShowUnit(ctx context.Context, name string) (Unit, error) {
	output, err := Run(ctx, "systemctl", "show", "--property=LoadState,UnitFileState,ActiveState,InvocationID", name)
	properties := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[key] = value
	}
	return Unit{
		Name: name, Exists: properties["LoadState"] == "loaded", Enabled: properties["UnitFileState"] == "enabled",
		State: properties["ActiveState"], Invocation: properties["InvocationID"],
	}, err
}

// TurnOff stops and disables those of the units that run or are enabled, and returns their names.
func TurnOff(ctx context.Context, names ...string) ([]string, error) {
	var on []string
	for _, name := range names {
		unit, err := ShowUnit(ctx, name)
		if err != nil {
			return nil, err
		}
		if unit.Exists && (unit.Enabled || unit.Running()) {
			on = append(on, name)
		}
	}
	if len(on) == 0 {
		return nil, nil
	}
	return on, Systemctl(ctx, append([]string{"disable", "--now"}, on...)...)
}

// stopGrace is how long a service that is thought to hang gets to stop by itself.
const stopGrace = 10 * time.Second

// RestartHung restarts a service without waiting out systemd's own, much longer, limit on stopping.
// Only its main process is killed, which spares a runtime's containers.
func RestartHung(ctx context.Context, name string) error {
	if err := Systemctl(ctx, "restart", "--no-block", name); err != nil {
		return err
	}
	stopped := Poll(ctx, stopGrace, func(ctx context.Context) error {
		if err := Sleep(ctx, pollInterval); err != nil {
			return err
		}
		unit, err := ShowUnit(ctx, name)
		if err == nil && unit.State == "deactivating" {
			return context.DeadlineExceeded
		}
		return err
	})
	if stopped == nil {
		return nil
	}
	return Systemctl(ctx, "kill", "--kill-who=main", "--signal=KILL", name)
}
