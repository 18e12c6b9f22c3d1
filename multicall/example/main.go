// Command example is a multicall binary made of other people's programs: two checkers from
// golang.org/x/tools. Each parses os.Args with the global flag set and exits by itself, as a main does.
//
//	go build -o checks ./multicall/example
//	./checks nilness -help
//	./checks --make-symlinks && ./shadow -strict ./...
package main

import (
	"golang.org/x/tools/go/analysis/passes/nilness"
	"golang.org/x/tools/go/analysis/passes/shadow"
	"golang.org/x/tools/go/analysis/singlechecker"

	"hyperpack/multicall"
)

func main() {
	multicall.Program{
		Name: "checks", Version: "v1.0.0", Summary: "checks is two Go checkers in one file.", Example: "  checks shadow ./...",
		Commands: []multicall.Command{
			{
				Name: "nilness", Aliases: []string{"nil"}, Summary: "Finds uses of nil",
				Main: func() { singlechecker.Main(nilness.Analyzer) },
			},
			{Name: "shadow", Summary: "Finds shadowed variables", Main: func() { singlechecker.Main(shadow.Analyzer) }},
		},
	}.Main()
}
