package fakenode

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"hyperpack/internal/node/machine"
)

const (
	unitDir     = "/usr/lib/systemd/system/"
	runtimeUnit = "containerd.service"
	// crashInterval is how often a server that crashes is started again.
	crashInterval = 3 * time.Second
)

type unit struct {
	enabled, active, masked bool
	invocation              int
	started                 time.Time
}

type systemd struct{ *Node }

func (n *Node) unit(name string) *unit {
	if !strings.Contains(name, ".") {
		name += ".service"
	}
	if n.units[name] == nil {
		n.units[name] = &unit{}
	}
	return n.units[name]
}

// Mask masks or unmasks a unit, and leaves it running if it does.
func (n *Node) Mask(name string, masked bool) { n.unit(name).masked = masked }

func (n *Node) hasUnit(name string) bool {
	return n.Exists(unitDir+name) || n.Exists(unitDir+name+".service") || n.Exists("/etc/systemd/system/"+name)
}

func (s systemd) Show(_ context.Context, name string) (machine.Unit, error) {
	defer s.enter()()
	u := s.unit(name)
	shown := machine.Unit{Name: name, Exists: s.hasUnit(name) && !u.masked, Masked: u.masked, Enabled: u.enabled && !u.masked, State: "inactive"}
	if u.active {
		shown.State, shown.MainPID = "active", 1000+u.invocation
		if _, crashes := s.Crashes[strings.TrimSuffix(name, ".service")]; crashes {
			shown.State, shown.MainPID, shown.Restarts = "activating", 0, int(s.now.Sub(u.started)/crashInterval)
		}
		shown.Invocation = strconv.Itoa(u.invocation) + "." + strconv.Itoa(shown.Restarts)
	}
	return shown, nil
}

func (s systemd) Log(_ context.Context, name string, _ int) (string, error) {
	return s.Crashes[strings.TrimSuffix(name, ".service")], nil
}

func (s systemd) Do(_ context.Context, args ...string) error {
	defer s.enter()()
	if err := s.Change(append([]string{"systemctl"}, args...)...); err != nil {
		return err
	}
	verb, now := args[0], slices.Contains(args, "--now")
	names := slices.DeleteFunc(slices.Clone(args[1:]), func(word string) bool { return strings.HasPrefix(word, "-") })
	for _, name := range names {
		if verb != "stop" && verb != "disable" && (s.unit(name).masked || !s.hasUnit(name)) {
			return fmt.Errorf("systemctl %s: unit %s is masked or missing", verb, name)
		}
	}
	for _, name := range names {
		u := s.unit(name)
		if verb == "enable" || verb == "disable" {
			u.enabled = verb == "enable"
		}
		switch {
		case verb == "stop" || verb == "disable" && now:
			u.active = false
		case verb == "restart", verb == "try-restart" && u.active, !u.active && (verb == "start" || verb == "enable" && now):
			s.serial++
			u.active, u.invocation, u.started = true, s.serial, s.now
		}
	}
	return nil
}

// Reboot ends every process, and starts the enabled units.
func (n *Node) Reboot() {
	defer n.enter()()
	n.pods = nil
	n.Delete("/run/hyperkube")
	n.Delete(FilterTable(""))
	for _, u := range n.units {
		n.serial++
		u.active, u.invocation, u.started = u.enabled && !u.masked, n.serial, n.now
	}
}
