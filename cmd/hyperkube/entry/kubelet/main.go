// Package kubelet runs kubelet, with the imports that its standalone program has.
package kubelet

import (
	"context"
	"flag"
	"log"
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kubelet/app"
)

// Main runs the component and exits.
func Main() {
	// cAdvisor names containers' metrics by asking containerd, and from 1.37 the kubelet has no flag for the socket.
	// Set-up gives this variable to the kubelet of a bundled runtime.
	if socket := os.Getenv("HYPERKUBE_CADVISOR_CONTAINERD"); socket != "" {
		if err := flag.Set("containerd", socket); err != nil {
			log.Printf("cAdvisor's metrics will lack the names of pods: %v", err)
		}
	}
	os.Exit(cli.Run(app.NewKubeletCommand(context.Background())))
}
