// Package agent is the pod network's agent, and the unit that closes the network until it runs.
package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/internal/lib/cliutil"
	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/network/agent"
	"hyperpack/internal/node/network/netroute"
	"hyperpack/internal/node/network/podnet"
)

type agentFlags struct {
	agent.Options
	podRanges, serviceRanges []string
	health, kubeconfig       string
}

// Command returns `hyperkube node agent`.
func Command() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:     "agent",
		Short:   "Keep this node's routes to other nodes' pods, and enforce NetworkPolicy",
		Long:    "Runs in the DaemonSet " + builtin.AgentName + ".",
		Example: "  hyperkube node agent --node node1 --pod-ranges 10.244.0.0/16 --network vxlan --policy",
		Hidden:  true,
		Args:    cobra.NoArgs,
		// The DaemonSet may be of a later release than this node.
		FParseErrWhitelist: cobra.FParseErrWhitelist{UnknownFlags: true},
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := f.parse(); err != nil {
				return cliutil.WrongUsage(err)
			}
			return f.run(cmd)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.Node, "node", "", "this node's name")
	flags.StringSliceVar(&f.podRanges, "pod-ranges", nil, "the whole cluster's pod ranges")
	flags.StringSliceVar(&f.serviceRanges, "service-ranges", nil, "the Service ranges, for a host with no default route")
	flags.StringVar((*string)(&f.Mode), "network", string(netroute.None), "how to reach other nodes' pods: vxlan, routes or none")
	flags.Uint16Var(&f.Port, "tunnel-port", builtin.StandardTunnelPort, "the tunnel's UDP port")
	flags.BoolVar(&f.Offload, "tunnel-offload", false, "leave the checksums of what goes through the tunnel to the network card")
	flags.BoolVar(&f.Policy, "policy", false, "enforce NetworkPolicy")
	flags.StringVar(&f.DaemonSet, "daemonset", "", "withdraw once this DaemonSet of kube-system is gone")
	flags.DurationVar(&f.Period, "period", 30*time.Second, "the time between checks for changes that have no event")
	flags.StringVar(&f.health, "health", builtin.AgentAddress, "where to answer /ready, on loopback")
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig to use outside a pod")
	return cmd
}

// CloseNetworkCommand returns `hyperkube node close-network`.
func CloseNetworkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     installtree.CloseNetworkCommand,
		Short:   "Block pods' traffic until the network's agent has written its rules",
		Long:    "Runs before the kubelet. It does nothing on a node with no agent, or where a pod has run since the boot.",
		Example: "  hyperkube node " + installtree.CloseNetworkCommand,
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return podnet.CloseAtBoot(cmd.Context(), cmdutil.Live(cmd))
		},
	}
}

func (f *agentFlags) parse() (err error) {
	health, _ := netip.ParseAddrPort(f.health)
	switch {
	case f.Node == "" || len(f.podRanges) == 0:
		return errors.New("--node and --pod-ranges are needed")
	case !slices.Contains([]netroute.Mode{netroute.VXLAN, netroute.Routes, netroute.None}, f.Mode):
		return fmt.Errorf("--network must be vxlan, routes or none, not %q", f.Mode)
	case f.Port == 0:
		return errors.New("--tunnel-port must be from 1 to 65535")
	case f.Period <= 0:
		return errors.New("--period must be above zero")
	case !health.Addr().IsLoopback():
		return fmt.Errorf("--health must be a loopback address and a port, such as %s, not %q", builtin.AgentAddress, f.health)
	}
	if f.PodRanges, err = parseRanges("--pod-ranges", f.podRanges); err != nil {
		return err
	}
	f.ServiceRanges, err = parseRanges("--service-ranges", f.serviceRanges)
	return err
}

func parseRanges(flag string, texts []string) (ranges []netip.Prefix, err error) {
	for _, text := range texts {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %q is not a range such as 10.244.0.0/16", flag, text)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

func (f *agentFlags) run(cmd *cobra.Command) error {
	// With no file to load, this is the pod's own identity.
	api, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(
		&clientcmd.ClientConfigLoadingRules{ExplicitPath: f.kubeconfig}, &clientcmd.ConfigOverrides{}).ClientConfig()
	if err != nil {
		return fmt.Errorf("reading %s: %w", cmp.Or(f.kubeconfig, "a pod's identity, since there is no --kubeconfig"), err)
	}
	// The port also keeps a second agent from fighting the first.
	listener, err := net.Listen("tcp", f.health)
	if err != nil {
		return fmt.Errorf("%w; is another agent running?", err)
	}
	defer listener.Close()
	m := cmdutil.Live(cmd)
	if f.kubeconfig == "" {
		kube.FollowAPIEndpoint(m, api)
	}
	running, err := agent.New(f.Options, agent.Live(m.Notef, func() error { return podnet.Displaced(m) }), api)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: running, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }() // If this ends, the kubelet's probe has the pod restarted.
	running.Run(cmd.Context())
	return nil
}
