package lock

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/debian"
)

// Runtime pins the bundled runtime. It stands apart, so that carrying one changes no image and no binary.
type Runtime struct {
	// Containerd is absent until a compile needs it.
	Containerd *compile.RuntimeLock `json:"containerd,omitempty"`
	// Debian holds the network's tools.
	Debian *debian.Lock `json:"debian"`
	// Runc holds runc and its libraries, from a later suite. A lock that lacks it has an older runc in Debian.
	Runc *debian.Lock `json:"runc,omitempty"`
}

func (r *Runtime) validate() error {
	err := errors.New("it has no Debian packages")
	if r.Debian != nil {
		err = r.Debian.Validate()
	}
	if err == nil && r.Runc != nil {
		err = r.Runc.Validate()
	}
	if err == nil && r.Containerd != nil {
		err = r.Containerd.Validate()
	}
	if err != nil {
		return fmt.Errorf("runtime: %w", err)
	}
	return nil
}

// addPins is the runtime's part of Lock.pins.
func (r *Runtime) addPins(pins map[string]string) {
	for _, suite := range []*debian.Lock{r.Debian, cmp.Or(r.Runc, &debian.Lock{})} {
		for arch, packages := range suite.Packages {
			for _, p := range packages {
				pins["runtime "+p.Name+":"+arch] = p.Version
			}
		}
	}
	if r.Containerd != nil {
		addModules(pins, "runtime ", r.Containerd.Sums)
	}
}

func addModules(pins map[string]string, kind string, sums []string) {
	for _, line := range sums {
		// A line for only a go.mod is a module that was considered and not linked.
		if fields := strings.Fields(line); !strings.HasSuffix(fields[1], "/go.mod") {
			pins[kind+fields[0]] = fields[1]
		}
	}
}
