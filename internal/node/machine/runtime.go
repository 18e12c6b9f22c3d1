package machine

import "context"

// Runtime is a container runtime, asked what the kubelet would ask it.
type Runtime interface {
	// Status fails unless the runtime says that it is ready.
	Status(context.Context) (RuntimeConfig, error)
	// Version returns what a Node reports of it, such as containerd://2.3.7.
	Version(context.Context) (string, error)
	// ImageIDs returns the ID of the image that the runtime has under each name, where it has one.
	ImageIDs(ctx context.Context, names []string) (map[string]string, error)
	// ImagesInUse returns the names and IDs of the containers' images.
	ImagesInUse(context.Context) ([]string, error)
	// Pods lists the sandboxes, stopped ones too.
	Pods(context.Context) ([]Pod, error)
	// RemovePods stops the pods side by side, and returns when they are gone.
	RemovePods(context.Context, []Pod) error
	Containers
}

// RuntimeConfig is the part of its settings that containerd tells. Other runtimes leave it empty.
type RuntimeConfig struct {
	// PID is the process that listens on the socket, or 0 if that is not known.
	PID int `json:"-"`

	SandboxImage string `json:"sandboxImage"`
	CNI          struct {
		BinDir  string   `json:"binDir"`
		BinDirs []string `json:"binDirs"`
		ConfDir string   `json:"confDir"`
	} `json:"cni"`
	Containerd struct {
		Default  string                    `json:"defaultRuntimeName"`
		Runtimes map[string]RuntimeHandler `json:"runtimes"`
	} `json:"containerd"`
}

// RuntimeHandler is one of the ways in which containerd can run a container.
type RuntimeHandler struct {
	Type    string                       `json:"runtimeType"`
	Options struct{ SystemdCgroup bool } `json:"options"`
}

// Pod is a sandbox.
type Pod struct {
	ID, Namespace, Name string
	Labels              map[string]string
	// Static says that the pod came from a file, not from the API.
	Static  bool
	Running bool
}
