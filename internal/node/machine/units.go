package machine

import (
	"context"
	"errors"
	"time"
)

// Units is systemd.
type Units interface {
	Show(ctx context.Context, name string) (Unit, error)
	// Do runs one systemctl verb, with its flags and units.
	Do(ctx context.Context, args ...string) error
	// Log returns the last lines that a unit has logged since the machine booted.
	Log(ctx context.Context, name string, lines int) (string, error)
}

// Unit is what systemd knows of a unit.
type Unit struct {
	Name string
	// Exists is false for a unit that has no file, or is masked.
	Exists, Masked, Enabled bool
	// Outdated says that its file has changed since systemd read it.
	Outdated bool
	// State is active, inactive, activating, deactivating or failed.
	State string
	// Invocation differs for each start of the unit.
	Invocation string
	// Restarts counts the starts after a crash, since it was last started on purpose.
	Restarts int
	// MainPID is 0 while no process runs.
	MainPID int
}

// Running reports whether the unit runs, or is on its way up or down.
func (u Unit) Running() bool { return u.State != "" && u.State != "inactive" && u.State != "failed" }

// On reports whether the unit runs, or will at the next boot.
func (u Unit) On() bool { return u.Running() || u.Exists && u.Enabled }

// HasSystemd reports whether the machine was booted with systemd.
func (m *Machine) HasSystemd() bool { return m.Exists("/run/systemd/system") }

// ShowUnits asks systemd about several units.
func (m *Machine) ShowUnits(ctx context.Context, names ...string) (map[string]Unit, error) {
	units := map[string]Unit{}
	for _, name := range names {
		unit, err := m.Units.Show(ctx, name)
		if err != nil {
			return nil, err
		}
		units[name] = unit
	}
	return units, nil
}

// stopGrace is how long a service that is thought to hang gets to stop by itself.
const stopGrace = 10 * time.Second

// RestartHung restarts a service without waiting out systemd's own, much longer, limit on stopping.
// Only its main process is killed, which spares a runtime's containers.
func (m *Machine) RestartHung(ctx context.Context, name string) error {
	if err := m.Units.Do(ctx, "restart", "--no-block", name); err != nil {
		return err
	}
	stopped := m.Poll(ctx, stopGrace, func(ctx context.Context) error {
		if err := m.Clock.Sleep(ctx, pollInterval); err != nil {
			return err
		}
		unit, err := m.Units.Show(ctx, name)
		if err == nil && unit.State == "deactivating" {
			return errors.New("it has not stopped")
		}
		return err
	})
	if stopped == nil {
		return nil
	}
	return m.Units.Do(ctx, "kill", "--kill-who=main", "--signal=KILL", name)
}
