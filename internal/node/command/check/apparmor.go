package check

import (
	"context"
	"strings"

	"hyperpack/internal/node/condition/preflight"
)

// appArmor looks for the program without which the runtime runs every container unconfined, and says nothing.
func (s subject) appArmor(context.Context) finding {
	if s.Runtime.Name == "" || !strings.HasPrefix(s.Text("/sys/module/apparmor/parameters/enabled"), "Y") {
		return finding{}
	}
	// containerd looks only here.
	const parser = "/sbin/apparmor_parser"
	if !s.Exists(parser) {
		return preflight.Warning("the kernel has AppArmor, but "+parser+" is missing, so containers run with no profile",
			"install the package apparmor, run `systemctl restart "+s.Runtime.Service()+"`, and restart the pods")
	}
	return preflight.Passed("the kernel has it, and %s is installed", parser)
}
