package podnet

import (
	"context"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/node/machine"
)

// A packet that any table drops is dropped, so these rules must be in iptables' own FORWARD chain,
// whose policy Docker sets to DROP. They are there even while it accepts, since Docker may start later.
const (
	chain = "HYPERKUBE-FORWARD"
	jump  = "FORWARD -j " + chain
)

// Firewall is the filter tables that see forwarded packets.
type Firewall []table

// table is the filter table of one IP family and back end.
type table struct {
	program string
	ipv6    bool
	// rules are the lines of `iptables -S`, and err is why there are none.
	rules []string
	err   error
}

// ReadFirewall lists the rules.
func ReadFirewall(ctx context.Context, m *machine.Machine) (firewall Firewall) {
	for _, family := range []struct{ program, legacyTables string }{
		{"iptables", "/proc/net/ip_tables_names"}, {"ip6tables", "/proc/net/ip6_tables_names"},
	} {
		if !m.Programs.Has(family.program) {
			continue
		}
		programs := []string{family.program}
		// The kernel applies both back ends, where both are in use.
		if legacy := family.program + "-legacy"; strings.Contains(m.Text(family.legacyTables), "filter") && m.Programs.Has(legacy) {
			if version, _ := m.Run(ctx, family.program, "--version"); strings.Contains(version, "nf_tables") {
				programs = append(programs, legacy)
			}
		}
		for _, program := range programs {
			output, err := m.Run(ctx, program, "-w", "-S")
			firewall = append(firewall, table{program, family.program == "ip6tables", strings.Split(output, "\n"), err})
		}
	}
	return firewall
}

func (t table) in(name string) []string {
	return slices.DeleteFunc(slices.Clone(t.rules), func(rule string) bool { return !strings.HasPrefix(rule, "-A "+name+" ") })
}

var dropsAll = regexp.MustCompile(`^-A FORWARD (-m comment --comment ("[^"]*"|\S+) )?-j (DROP|REJECT)\b`)

// reachable returns the rules of FORWARD up to one that drops everything, and whether there is such a rule.
func (t table) reachable() ([]string, bool) {
	rules := t.in("FORWARD")
	if end := slices.IndexFunc(rules, dropsAll.MatchString); end >= 0 {
		return rules[:end], true
	}
	return rules, false
}

// CheckForwarding returns an error if a firewall drops what it has no rule for, and lacks ours.
func CheckForwarding(ctx context.Context, m *machine.Machine) error {
	files, _ := ReadNodeFiles(m)
	for _, t := range ReadFirewall(ctx, m) {
		before, drops := t.reachable()
		drops = drops || slices.Contains(t.rules, "-P FORWARD DROP")
		if files.serves(t.ipv6) && drops && (!slices.Contains(before, "-A "+jump) || len(t.in(chain)) == 0) {
			return fmt.Errorf("%s drops forwarded packets, so no pod reaches another", t.program)
		}
	}
	return nil
}

// serves reports whether the bridge has addresses of an IP family. One that is yet to come has IPv4.
func (f Files) serves(ipv6 bool) bool {
	for _, text := range f.ours {
		return strings.Contains(text, `"`+defaultRoutes[ipv6]+`"`)
	}
	return !ipv6
}

// Open returns what accepts packets from and to these ranges. The rules come last, so that
// kube-proxy's, a network policy's and the operator's own decide first.
func (f Firewall) Open(ranges []netip.Prefix) (actions []machine.Action) {
	for _, t := range f {
		var rules []string
		for _, each := range ranges {
			if each.Addr().Is6() == t.ipv6 {
				accept := each.Masked().String() + " -j ACCEPT"
				rules = append(rules, "-A "+chain+" -s "+accept, "-A "+chain+" -d "+accept)
			}
		}
		before, _ := t.reachable()
		switch reached := slices.Contains(before, "-A "+jump); {
		case len(rules) == 0:
			actions = append(actions, Firewall{t}.Close()...)
		case t.err != nil:
			actions = append(actions, machine.Warning(fmt.Sprintf("the firewall may drop pods' packets: %v", t.err)))
		case !reached || !slices.Equal(rules, t.in(chain)):
			// Declaring a chain empties it.
			lines := append([]string{":" + chain + " - [0:0]"}, rules...)
			if !reached {
				lines = append(append(lines, t.unjump()...), fmt.Sprintf("-I FORWARD %d -j %s", len(before)+1, chain))
			}
			actions = append(actions, restore{t.program, "accept the pods' range in", lines})
		}
	}
	return actions
}

func (t table) unjump() (lines []string) {
	for _, rule := range t.rules {
		if rule == "-A "+jump {
			lines = append(lines, "-D "+jump)
		}
	}
	return lines
}

// Close returns what takes our rules out.
func (f Firewall) Close() (actions []machine.Action) {
	for _, t := range f {
		if slices.Contains(t.rules, "-N "+chain) {
			actions = append(actions, restore{t.program, "take the pods' range out of", append(t.unjump(), "-F "+chain, "-X "+chain)})
		}
	}
	return actions
}

// restore changes a filter table in one step.
type restore struct {
	program, verb string
	lines         []string
}

func (a restore) String() string { return a.verb + " " + a.program + "' FORWARD chain" }

func (a restore) Do(ctx context.Context, m *machine.Machine) error {
	_, err := m.Programs.Run(ctx, machine.Command{
		Args:  []string{a.program + "-restore", "-w", "--noflush"},
		Stdin: strings.NewReader("*filter\n" + strings.Join(a.lines, "\n") + "\nCOMMIT\n"),
	})
	return err
}
