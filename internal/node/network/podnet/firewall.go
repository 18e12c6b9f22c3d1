package podnet

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netroute"
)

// hook is one of iptables' built-in chains, and our chain that it jumps to.
type hook struct{ builtIn, ours string }

// A packet that any table drops is dropped, so our rules must be in iptables' own chains, whose policy Docker and ufw
// set to DROP. They are there even while it accepts, since those may start later.
var (
	forward = hook{"FORWARD", "HYPERKUBE-FORWARD"}
	input   = hook{"INPUT", "HYPERKUBE-INPUT"}
	hooks   = []hook{forward, input}
)

func (h hook) jump() string { return h.builtIn + " -j " + h.ours }

// rules returns what our chain holds for the pod ranges of one IP family.
func (h hook) rules(ranges []netip.Prefix) (rules []string) {
	accept := func(match string) { rules = append(rules, "-A "+h.ours+" "+match+" -j ACCEPT") }
	if h == input {
		// By interface, since a neighbour can claim a pod's address.
		accept("-i " + Device)
		accept("-i " + netroute.Device)
		// With plain routes, other nodes' traffic probes come in by the uplink.
		for _, each := range ranges {
			accept(fmt.Sprintf("-s %[1]s -d %[1]s -p tcp -m tcp --dport %d", each.Masked(), builtin.AgentPort))
		}
		return rules
	}
	for _, each := range ranges {
		accept("-s " + each.Masked().String())
		accept("-d " + each.Masked().String())
	}
	return rules
}

// Firewall is the host's filter tables.
type Firewall []table

// table is a table of one IP family and back end.
type table struct {
	program string
	ipv6    bool
	// rules are the lines of `iptables -S`, and err is why there are none.
	rules []string
	err   error
}

// ReadFirewall lists the rules.
func ReadFirewall(ctx context.Context, m *machine.Machine) Firewall {
	return readTables(ctx, m, "filter")
}

func readTables(ctx context.Context, m *machine.Machine, name string) (firewall Firewall) {
	for _, family := range []struct{ program, legacyTables string }{
		{"iptables", "/proc/net/ip_tables_names"}, {"ip6tables", "/proc/net/ip6_tables_names"},
	} {
		if !m.Programs.Has(family.program) {
			continue
		}
		programs := []string{family.program}
		// The kernel applies both back ends, where both are in use.
		if legacy := family.program + "-legacy"; strings.Contains(m.Text(family.legacyTables), name) && m.Programs.Has(legacy) {
			if version, _ := m.Run(ctx, family.program, "--version"); strings.Contains(version, "nf_tables") {
				programs = append(programs, legacy)
			}
		}
		for _, program := range programs {
			output, err := m.Run(ctx, program, "-w", "-t", name, "-S")
			firewall = append(firewall, table{program, family.program == "ip6tables", strings.Split(output, "\n"), err})
		}
	}
	return firewall
}

func (t table) in(name string) []string {
	return slices.DeleteFunc(slices.Clone(t.rules), func(rule string) bool { return !strings.HasPrefix(rule, "-A "+name+" ") })
}

var dropsAll = regexp.MustCompile(`^-A \S+ (-m comment --comment ("[^"]*"|\S+) )?-j (DROP|REJECT)\b`)

// reachable returns the rules of a built-in chain up to one that drops everything, and whether there is such a rule.
func (t table) reachable(h hook) ([]string, bool) {
	rules := t.in(h.builtIn)
	if end := slices.IndexFunc(rules, dropsAll.MatchString); end >= 0 {
		return rules[:end], true
	}
	return rules, false
}

func (t table) dropsByPolicy(h hook) bool { return slices.Contains(t.rules, "-P "+h.builtIn+" DROP") }

// CheckForwarding returns an error if a firewall drops what it has no rule for, and lacks ours.
func CheckForwarding(ctx context.Context, m *machine.Machine) error {
	files, _ := ReadNodeFiles(m)
	if program := ReadFirewall(ctx, m).blocker(files, forward); program != "" {
		return fmt.Errorf("%s drops forwarded packets, so no pod reaches another", program)
	}
	return nil
}

// CheckInput is CheckForwarding for what pods send to their own node.
func (f Firewall) CheckInput(files Files) error {
	if program := f.blocker(files, input); program != "" {
		return fmt.Errorf("%s drops incoming packets, so no pod reaches this node", program)
	}
	return nil
}

func (f Firewall) blocker(files Files, h hook) (program string) {
	for _, t := range f {
		before, drops := t.reachable(h)
		drops = drops || t.dropsByPolicy(h)
		if files.serves(t.ipv6) && drops && (!slices.Contains(before, "-A "+h.jump()) || len(t.in(h.ours)) == 0) {
			return t.program
		}
	}
	return ""
}

// serves reports whether the bridge has addresses of an IP family. One that does not exist yet has IPv4.
func (f Files) serves(ipv6 bool) bool {
	for _, text := range f.ours {
		return strings.Contains(text, `"`+defaultRoutes[ipv6]+`"`)
	}
	return !ipv6
}

// Open returns what accepts packets from and to these ranges, and from pods to this node. The rules come last, so that
// kube-proxy's, a network policy's and the operator's own decide first.
func (f Firewall) Open(ranges []netip.Prefix) (actions []machine.Action) {
	for _, t := range f {
		own := slices.DeleteFunc(slices.Clone(ranges), func(each netip.Prefix) bool { return each.Addr().Is6() != t.ipv6 })
		switch lines := slices.Concat(t.open(forward, own), t.open(input, own)); {
		case len(own) == 0:
			actions = append(actions, Firewall{t}.Close()...)
		case t.err != nil:
			actions = append(actions, machine.Warning(fmt.Sprintf("the firewall may drop pods' packets: %v", t.err)))
		case len(lines) > 0:
			actions = append(actions, t.restore("accept the pods' range in", lines))
		}
	}
	return actions
}

func (t table) open(h hook, ranges []netip.Prefix) []string {
	before, _ := t.reachable(h)
	rules, reached := h.rules(ranges), slices.Contains(before, "-A "+h.jump())
	if reached && slices.Equal(rules, t.in(h.ours)) {
		return nil
	}
	// Declaring a chain empties it.
	lines := append([]string{":" + h.ours + " - [0:0]"}, rules...)
	if !reached {
		lines = append(append(lines, t.unjump(h)...), fmt.Sprintf("-I %s %d -j %s", h.builtIn, len(before)+1, h.ours))
	}
	return lines
}

func (t table) unjump(h hook) (lines []string) {
	for _, rule := range t.rules {
		if rule == "-A "+h.jump() {
			lines = append(lines, "-D "+h.jump())
		}
	}
	return lines
}

// Close returns what takes our rules out.
func (f Firewall) Close() (actions []machine.Action) {
	for _, t := range f {
		var lines []string
		for _, h := range hooks {
			if slices.Contains(t.rules, "-N "+h.ours) {
				lines = append(append(lines, t.unjump(h)...), "-F "+h.ours, "-X "+h.ours)
			}
		}
		if len(lines) > 0 {
			actions = append(actions, t.restore("take the pods' range out of", lines))
		}
	}
	return actions
}

// restore changes a filter table in one step.
func (t table) restore(verb string, lines []string) machine.Action {
	return machine.Step(verb+" "+t.program+"' FORWARD and INPUT chains", func(ctx context.Context, m *machine.Machine) error {
		_, err := m.Programs.Run(ctx, machine.Command{
			Args:  []string{t.program + "-restore", "-w", "--noflush"},
			Stdin: strings.NewReader("*filter\n" + strings.Join(lines, "\n") + "\nCOMMIT\n"),
		})
		return err
	})
}
