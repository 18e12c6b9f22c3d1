package etcd

import (
	"flag"
	"log"
	"os"
	"strings"

	"github.com/spf13/pflag"
	"go.etcd.io/etcd/server/v3/embed"

	"hyperpack/internal/model/flagdump"
)

// Flags prints the component's flags and feature gates.
func Flags() {
	config, goFlags := embed.NewConfig(), flag.NewFlagSet("etcd", flag.ContinueOnError)
	config.AddFlags(goFlags)
	// etcdmain adds these to a flag set that it does not export.
	goFlags.String("config-file", "", "")
	goFlags.String("discovery-fallback", "", "")
	goFlags.String("initial-cluster-state", "", "")
	goFlags.String("v2-deprecation", "", "Deprecated in v3.6: its value is ignored.")
	goFlags.Bool("version", false, "")

	flags := pflag.NewFlagSet("etcd", pflag.ContinueOnError)
	flags.AddGoFlagSet(goFlags)
	flags.VisitAll(func(f *pflag.Flag) {
		// The standard library has no mark for deprecation, so etcd says it in the help text.
		if i := strings.Index(f.Usage, "Deprecated in "); i >= 0 {
			f.Deprecated = f.Usage[i:]
		}
	})
	if err := flagdump.Write(os.Stdout, true, flags, config.ServerFeatureGate.DeepCopy().GetAll()); err != nil {
		log.Fatal(err)
	}
}
