// Package controllermanager runs kube-controller-manager, with the imports that its standalone program has.
package controllermanager

import (
	"os"
	_ "time/tzdata" // CronJobs name time zones, and images hold no zone files

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kube-controller-manager/app"

	"hyperpack/internal/lib/idleheap"
	"hyperpack/internal/lib/idletimers"
)

// Main runs the component and exits.
func Main() {
	idleheap.StartTight()
	idletimers.Keep()
	os.Exit(cli.Run(app.NewControllerManagerCommand()))
}
