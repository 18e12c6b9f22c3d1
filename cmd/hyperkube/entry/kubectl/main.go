// Package kubectl runs kubectl, with the imports that its standalone program has.
package kubectl

import (
	"os"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubeconfig's auth providers
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	kubectl "k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

// Main runs kubectl, or the plugin that the arguments name.
func Main() {
	// Plugins and .kuberc are handled before flags are parsed, and -v applies to that too.
	// A bad level is reported by the parser later.
	_, _ = logs.GlogSetter(kubectl.GetLogVerbosity(os.Args))
	util.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
}
