package cri

import (
	"context"

	"hyperpack/internal/node/machine"
)

// The cgroup drivers.
const (
	Cgroupfs = "cgroupfs"
	Systemd  = "systemd"
)

// DockerShimUnit serves CRI in front of Docker.
const DockerShimUnit = "cri-docker.service"

// Ask returns what the runtime tells of itself. It does not wait long for one that hangs.
func (r Runtime) Ask(ctx context.Context, m *machine.Machine) (machine.RuntimeConfig, error) {
	return machine.Ask(ctx, r.On(m).Status)
}

// CgroupDriver returns containerd's driver, or "" for a runtime that tells the kubelet itself.
func CgroupDriver(ctx context.Context, m *machine.Machine, runtime Runtime) (string, error) {
	config, err := runtime.Ask(ctx, m)
	handler, known := config.Containerd.Runtimes[config.Containerd.Default]
	switch {
	case err != nil || !known:
		return "", err
	case handler.Options.SystemdCgroup:
		return Systemd, nil
	}
	return Cgroupfs, nil
}

// HungUnit returns the unit to restart when the runtime's endpoint does not answer. Docker's is
// cri-dockerd's, unless Docker itself is silent too.
func (r Runtime) HungUnit(ctx context.Context, m *machine.Machine) string {
	if r.Name == Docker && machine.Briefly(ctx, func(ctx context.Context) error {
		_, err := m.Run(ctx, "docker", "ps", "--quiet", "--last=1")
		return err
	}) == nil {
		return DockerShimUnit
	}
	return r.Unit()
}
