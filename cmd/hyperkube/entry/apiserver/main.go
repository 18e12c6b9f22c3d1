// Package apiserver runs kube-apiserver, with the imports that its standalone program has.
package apiserver

import (
	"os"
	_ "time/tzdata" // CronJobs name time zones, and images hold no zone files

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"hyperpack/internal/lib/idleheap"
)

// Main runs the component and exits.
func Main() {
	idleheap.StartTight()
	os.Exit(cli.Run(app.NewAPIServerCommand()))
}
