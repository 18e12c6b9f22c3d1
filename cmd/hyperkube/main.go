// Command hyperkube is every Kubernetes component in one binary. Build it with `hyperpack build`,
// which stamps its version and fills in the tables of initgate.
package main

import (
	"fmt"
	"os"

	"hyperpack/cmd/hyperkube/initgate"
	"hyperpack/internal/lib/envfile"
	"hyperpack/internal/lib/idleheap"
	"hyperpack/internal/lib/initheap"
	"hyperpack/internal/node"
	"hyperpack/multicall"
)

// version is set by the linker.
var version = "unstamped"

// entry is how a linked component is named and run, and how it prints the record of its flags.
type entry struct {
	names       []string
	summary     string
	main, flags func()
	// prepare, if set, runs before main.
	prepare func()
	// source is where one of the spec's programs comes from.
	source                   string
	subcommandOnly, unlinked bool
}

func main() {
	initheap.End()
	if err := envfile.Load(os.Getenv(envfile.Variable)); err != nil {
		fmt.Fprintln(os.Stderr, envfile.Variable+":", err)
		os.Exit(1)
	}
	printFlags := len(os.Args) > 1 && os.Args[1] == initgate.FlagsVerb
	if printFlags {
		os.Args = append(os.Args[:1], os.Args[2:]...)
	}
	program := multicall.Program{
		Name:    initgate.Binary,
		Version: version + fipsLine(),
		Summary: "hyperkube is the Kubernetes components in one binary.\nName one as the first argument, or run this file through a link of that name.",
		Example: "  hyperkube kubectl get nodes\n  hyperkube proxy --help\n  hyperkube --make-symlinks /usr/local/bin",
	}
	for _, entry := range linked {
		if entry.source != "" {
			program.Version += "\nprogram " + entry.names[0] + ": " + entry.source
		}
		if main := entry.main; printFlags {
			entry.main = entry.flags
		} else if main != nil && entry.prepare != nil {
			entry.main = func() { entry.prepare(); main() }
		}
		if entry.main != nil && entry.source == "" {
			entry.main = thrifty(entry.main)
		}
		if entry.main != nil {
			program.Commands = append(program.Commands, multicall.Command{
				Name: entry.names[0], Aliases: entry.names[1:], Summary: entry.summary, Main: entry.main,
				SubcommandOnly: entry.subcommandOnly, Unlinked: entry.unlinked,
			})
		}
	}
	if !printFlags {
		program.Commands = append(program.Commands, multicall.Command{
			Name: "node", SubcommandOnly: true, Summary: "Installs, sets up, checks and upgrades this machine", Main: thrifty(node.Main),
		})
	}
	program.Main()
}

// thrifty has a command give memory back while it is quiet.
func thrifty(main func()) func() {
	return func() {
		idleheap.Keep()
		main()
	}
}
