package host

import (
	"context"
	"strconv"
	"strings"

	"hyperpack/internal/node/machine"
)

// systemd is asked through its own programs, which work with or without a D-Bus daemon.
type systemd struct{ programs machine.Programs }

func (s systemd) run(ctx context.Context, args ...string) (string, error) {
	return s.programs.Run(ctx, machine.Command{Args: args})
}

func (s systemd) Do(ctx context.Context, args ...string) error {
	_, err := s.run(ctx, append([]string{"systemctl"}, args...)...)
	return err
}

func (s systemd) Show(ctx context.Context, name string) (machine.Unit, error) {
	output, err := s.run(ctx, "systemctl", "show",
		"--property=LoadState,UnitFileState,NeedDaemonReload,ActiveState,InvocationID,NRestarts,MainPID", name)
	properties := map[string]string{}
	for line := range strings.Lines(output) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		properties[key] = value
	}
	// Only services have these two.
	restarts, _ := strconv.Atoi(properties["NRestarts"])
	pid, _ := strconv.Atoi(properties["MainPID"])
	masked := properties["LoadState"] == "masked" || strings.HasPrefix(properties["UnitFileState"], "masked")
	return machine.Unit{
		Name: name, Exists: properties["LoadState"] == "loaded" && !masked, Masked: masked,
		Enabled: properties["UnitFileState"] == "enabled", Outdated: properties["NeedDaemonReload"] == "yes",
		State: properties["ActiveState"], Invocation: properties["InvocationID"], Restarts: restarts, MainPID: pid,
	}, err
}

func (s systemd) Log(ctx context.Context, name string, lines int) (string, error) {
	return s.run(ctx, "journalctl", "--boot", "--quiet", "--output=cat", "--lines="+strconv.Itoa(lines), "--unit="+name)
}
