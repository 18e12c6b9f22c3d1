// Command hyperkube is every Kubernetes component in one binary. Build it with `hyperpack build`,
// which stamps its version and fills in the tables of initgate.
package main

import (
	"os"

	"hyperpack/cmd/hyperkube/initgate"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node"
	"hyperpack/multicall"
)

// version is set by the linker.
var version = "unstamped"

// entry is how a linked component is run, and how it prints the record of its flags.
type entry struct{ main, flags func() }

func main() {
	printFlags := len(os.Args) > 1 && os.Args[1] == initgate.FlagsVerb
	if printFlags {
		os.Args = append(os.Args[:1], os.Args[2:]...)
	}
	program := multicall.Program{
		Name:    "hyperkube",
		Version: version,
		Summary: "hyperkube is the Kubernetes components in one binary.\nName one as the first argument, or run this file through a link of that name.",
		Example: "  hyperkube kubectl get nodes\n  hyperkube proxy --help\n  hyperkube --make-symlinks /usr/local/bin",
	}
	for _, c := range component.All() {
		entry := linked[c.Name]
		if printFlags {
			entry.main = entry.flags
		}
		if entry.main != nil {
			program.Commands = append(program.Commands, multicall.Command{Name: c.Name, Aliases: c.Names()[1:], Summary: c.Summary, Main: entry.main})
		}
	}
	if !printFlags {
		program.Commands = append(program.Commands, multicall.Command{
			Name: "node", SubcommandOnly: true, Summary: "Installs, sets up, checks and upgrades this machine", Main: node.Main,
		})
	}
	program.Main()
}
