package kubelet

import (
	"log"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/cmd/kubelet/app/options"

	"hyperpack/internal/model/flagdump"
)

// Flags prints the component's flags and feature gates.
func Flags() {
	config, err := options.NewKubeletConfiguration()
	if err != nil {
		log.Fatal(err)
	}
	// The kubelet's command keeps its flag set to itself, so this one is filled in the same way.
	flags := pflag.NewFlagSet("kubelet", pflag.ContinueOnError)
	options.NewKubeletFlags().AddFlags(flags)
	options.AddKubeletConfigFlags(flags, config)
	options.AddGlobalFlags(flags)
	flags.BoolP("help", "h", false, "")
	if err := flagdump.Write(os.Stdout, false, flags, feature.DefaultMutableFeatureGate.GetAll()); err != nil {
		log.Fatal(err)
	}
}
