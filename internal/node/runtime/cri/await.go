package cri

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
)

// workers are the programs that do a runtime's work on images.
var workers = map[string][]string{
	Containerd: {"containerd", "ctr", "unpigz", "igzip"},
	Docker:     {"dockerd", "docker", "cri-dockerd", "containerd", "unpigz"},
	CRIO:       {"crio", "podman", "exe"},
}

// Busy reports whether, at this instant, a thread of the runtime runs, waits for a processor or waits
// for the disk. Those of a slow runtime nearly always do, and those of a hung one sleep.
func (r Runtime) Busy(m *machine.Machine) bool {
	for _, comm := range m.Glob("/proc/[0-9]*/comm") {
		if !slices.Contains(workers[r.Name], strings.TrimSpace(m.Text(comm))) {
			continue
		}
		for _, file := range m.Glob(path.Dir(comm) + "/task/*/stat") {
			if stat := m.Text(file); strings.Contains(stat, ") R ") || strings.Contains(stat, ") D ") {
				return true
			}
		}
	}
	return false
}

// Ping returns a check that passes once the runtime says that it is ready.
func (r Runtime) Ping(m *machine.Machine) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := r.On(m).Status(ctx)
		return err
	}
}

// Await waits for ping to pass, for as long as the runtime is busy and for limit after that.
// A runtime that exits whenever it is started ends the wait at once, with a permanent error.
func (r Runtime) Await(ctx context.Context, m *machine.Machine, limit time.Duration, ping func(context.Context) error) error {
	const crashesInALoop, logLines = 2, 3
	restarts := -1
	return m.PollWhile(ctx, limit, func(context.Context) bool { return r.Busy(m) }, func(try context.Context) error {
		err := ping(try)
		if err == nil || !m.HasSystemd() {
			return err
		}
		unit, showErr := m.Units.Show(ctx, r.Unit())
		if showErr != nil {
			return err
		}
		if restarts < 0 || unit.Restarts < restarts {
			restarts = unit.Restarts
		}
		if unit.Restarts-restarts < crashesInALoop {
			return err
		}
		log, _ := m.Units.Log(ctx, r.Unit(), 10*logLines)
		// systemd's own lines name the unit, and say only that it failed.
		lines := slices.DeleteFunc(strings.Split(strings.TrimSpace(log), "\n"), func(line string) bool {
			return strings.Contains(line, r.Unit())
		})
		return machine.Permanent(fmt.Errorf("%s exits whenever it is started; `journalctl -u %[1]s` ends:\n  %s",
			r.Service(), strings.Join(lines[max(0, len(lines)-logLines):], "\n  ")))
	})
}
