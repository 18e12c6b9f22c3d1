package compile

import (
	"context"
	"runtime"
	"slices"
	"strconv"
)

const (
	// coldPackages is the number of uncompiled packages from which a compile counts as cold.
	coldPackages = 300
	// fewCores is the most that Kubernetes' packages keep busy nearly throughout, at one package a core.
	fewCores = 4
)

// forColdCompile returns the go command with compilers that do more work a core. That changes neither
// their output nor Go's cache keys.
func (g goCommand) forColdCompile(cores int) goCommand {
	// These come first, so that the user's own win.
	g.env = slices.Concat([]string{"GOGC=400", "GOMEMLIMIT=1536MiB"}, g.env)
	if cores <= fewCores {
		// Threads that have no core to run on only cost.
		return g.with("GOMAXPROCS=1")
	}
	return g
}

// compileAhead compiles what hyperkube imports. The link is left out, since those settings would slow it.
func (s *scratch) compileAhead(ctx context.Context, progress func(line string) bool) error {
	cores := runtime.GOMAXPROCS(0)
	imports := slices.Concat(s.packages[mainPackage].Imports, s.linkedPackages())
	args := slices.Concat([]string{"build", "-v", "-p=" + strconv.Itoa(cores)}, buildFlags, imports)
	_, err := s.gocmd.forColdCompile(cores).run(ctx, progress, args...)
	return err
}
