// Package scheduler runs kube-scheduler, with the imports that its standalone program has.
package scheduler

import (
	"os"

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kube-scheduler/app"

	"hyperpack/internal/lib/idletimers"
)

// Main runs the component and exits.
func Main() {
	idletimers.Keep()
	os.Exit(cli.Run(app.NewSchedulerCommand()))
}
