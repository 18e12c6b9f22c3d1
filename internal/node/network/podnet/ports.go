package podnet

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kballard/go-shellquote"
)

// Port is one at which other machines must reach a node.
type Port struct {
	Protocol string
	Number   int
	// For says what answers there.
	For string
}

func (p Port) String() string { return fmt.Sprintf("%d/%s (%s)", p.Number, p.Protocol, p.For) }

// Closed returns the ports at which iptables lets no other machine in. One that it opens to some is not among them.
func (f Firewall) Closed(ipv6 bool, ports []Port) []Port {
	return slices.DeleteFunc(slices.Clone(ports), func(port Port) bool {
		return !slices.ContainsFunc(f, func(t table) bool { return t.ipv6 == ipv6 && t.closes(port) })
	})
}

func (t table) closes(port Port) bool {
	accepts, returns := t.walk(input.builtIn, port, map[string]bool{})
	return !accepts && (!returns || t.dropsByPolicy(input))
}

// walk follows the first packet of a connection from another machine through a chain. It reports whether there may be
// one that the chain accepts, and one that comes out at its end.
func (t table) walk(chain string, port Port, entered map[string]bool) (accepts, returns bool) {
	if entered[chain] {
		return false, false
	}
	entered[chain] = true
	defer delete(entered, chain)
	for _, line := range t.in(chain) {
		r := readRule(line, port)
		if r.matches == never {
			continue
		}
		goesOn := false
		switch {
		case r.target == "ACCEPT" || r.target == "NFQUEUE":
			return true, true
		case r.target == "DROP" || r.target == "REJECT":
		case r.target == "RETURN":
			returns = true
		case slices.Contains(t.rules, "-N "+r.target):
			accepted, back := t.walk(r.target, port, entered)
			if accepted {
				return true, true
			}
			goesOn, returns = back && !r.leaves, returns || back && r.leaves
		default:
			goesOn = true
		}
		if r.matches == always && !goesOn {
			return false, returns
		}
	}
	return false, true
}

// certainty is whether a rule matches, for packets of which only the port is known.
type certainty int

const (
	never certainty = iota
	perhaps
	always
)

func certainly(matches bool) certainty {
	if matches {
		return always
	}
	return never
}

type rule struct {
	matches certainty
	target  string
	// leaves marks a goto, from which nothing comes back.
	leaves bool
}

// readRule reads a line of `iptables -S`.
func readRule(line string, port Port) rule {
	words, err := shellquote.Split(line)
	if err != nil {
		return rule{}
	}
	r := rule{matches: always}
	for i := 2; i < len(words); i++ {
		option, value := words[i], ""
		if i+1 < len(words) {
			value = words[i+1]
		}
		switch {
		case option == "-j" || option == "-g":
			r.target, r.leaves = value, option == "-g"
			return r
		case option == "-m" || option == "--comment":
			i++
		case strings.HasPrefix(option, "-"):
			matches := matchOf(option, value, port)
			if words[i-1] == "!" {
				matches = always - matches
			}
			r.matches = min(r.matches, matches)
		}
	}
	return r
}

func matchOf(option, value string, port Port) certainty {
	values := strings.Split(value, ",")
	switch option {
	case "-p":
		return certainly(value == port.Protocol || value == "all")
	case "--dport", "--dports":
		return certainly(slices.ContainsFunc(values, func(span string) bool { return spans(span, port.Number) }))
	case "--ctstate", "--state":
		return certainly(slices.Contains(values, "NEW"))
	case "--dst-type":
		return certainly(slices.Contains(values, "LOCAL"))
	case "-i":
		if !LeadsOut(value) {
			return never
		}
	case "-s", "-d":
		if strings.HasPrefix(value, "127.") || strings.HasPrefix(value, "224.") || value == "::1/128" {
			return never
		}
	}
	return perhaps
}

// spans reports whether PORT or FIRST:LAST holds a port.
func spans(span string, port int) bool {
	first, last, isRange := strings.Cut(span, ":")
	if !isRange {
		last = first
	}
	from, _ := strconv.Atoi(first)
	to, _ := strconv.Atoi(last)
	return from <= port && port <= to
}
