package initgate

import "hyperpack/internal/lib/dispatch"

// hyperpack replaces this file with the tables of the build at hand. While they are empty, as
// under a plain `go build`, every package is initialised.
var (
	names    []dispatch.Name
	commands []string
	tasks    []task
)
