package component

// A worker's local balancer, which is a command of `hyperkube node` and no component.
const (
	// Balancer is its name among a node's servers.
	Balancer = "hyperkube-balancer"
	// BalancerAddress stands for the API servers. Their certificates all cover loopback.
	BalancerAddress = loopback + ":10243"
	// BalancerHealth is where it says how it is.
	BalancerHealth = loopback + ":10242"
)
