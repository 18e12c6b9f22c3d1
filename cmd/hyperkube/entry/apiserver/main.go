// Package apiserver runs kube-apiserver, with the imports that its standalone program has.
package apiserver

import (
	"os"
	"time"
	_ "time/tzdata" // CronJobs name time zones, and images hold no zone files

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // the API client's metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // kubernetes_build_info
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	controlplane "k8s.io/kubernetes/pkg/controlplane/apiserver"

	"hyperpack/internal/lib/idleheap"
	"hyperpack/internal/lib/idletimers"
)

// Main runs the component and exits.
func Main() {
	idleheap.StartTight()
	idletimers.Keep()
	// The server's identity lease lasts an hour. Upstream renews it every 10 s, and each renewal is a write to disk.
	controlplane.IdentityLeaseRenewIntervalPeriod = time.Minute
	os.Exit(cli.Run(app.NewAPIServerCommand()))
}
