package machine

// NetworkPart is some of what the pod network's agent gives the kernel, as a user would name it.
type NetworkPart string

// The parts.
const (
	Routing      NetworkPart = "the pod network's routes and policies"
	Masquerading NetworkPart = "the pod network's masquerading"
)

// PodNetwork is what outlives the agent.
type PodNetwork interface {
	HasNetwork(NetworkPart) bool
	RemoveNetwork(NetworkPart) error
	// DeleteDevice deletes a network interface.
	DeleteDevice(name string) error
}
