package machine

import (
	"context"
	"time"
)

// Containers is the part of a Runtime that shows whether pods work.
type Containers interface {
	// SystemContainers lists the containers of the running pods in kube-system, exited ones too.
	SystemContainers(context.Context) ([]Container, error)
	// TrySandbox starts a pod with no container and removes it, with any that an earlier call left.
	TrySandbox(context.Context, Sandbox) error
	// Exec runs a program in a running container, and returns what it printed to stdout and its exit status.
	Exec(ctx context.Context, container string, args ...string) (stdout string, status int, err error)
}

// Container is one run of one of a pod's programs.
type Container struct {
	ID, Name string
	Pod      Pod
	// Attempt counts the runs before this one, over all boots.
	Attempt int
	// Running and Exited are both false for one that has not started yet.
	Running, Exited bool
	Started         time.Time
	ExitCode        int
	// Reason is a word such as OOMKilled, and Message says why the runtime could not start it.
	Reason, Message string
	LogPath         string
}

// Sandbox describes a trial pod.
type Sandbox struct {
	// HostNetwork leaves the CNI out of the trial.
	HostNetwork bool
	// SystemdCgroups says that the runtime takes only a slice as a pod's parent.
	SystemdCgroups bool
}
