// Package proxy runs kube-proxy, with the imports that its standalone program has.
package proxy

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kube-proxy/app"
)

// Main runs the component and exits.
func Main() { os.Exit(cli.Run(app.NewProxyCommand())) }
