package proxy

import (
	"log"
	"os"

	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/cmd/kube-proxy/app"

	"hyperpack/internal/model/flagdump"
)

// Flags prints the component's flags and feature gates.
func Flags() {
	if err := flagdump.Write(os.Stdout, false, flagdump.FlagsOf(app.NewProxyCommand()), feature.DefaultMutableFeatureGate.GetAll()); err != nil {
		log.Fatal(err)
	}
}
