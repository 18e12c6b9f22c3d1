package fakenode

import (
	"io"
	"slices"
	"strconv"
	"strings"

	"hyperpack/internal/node/machine"
)

// FilterTable is where a program's rules are, as `-S` prints them. A reboot loses them.
func FilterTable(program string) string { return "/run/netfilter/" + program }

// InstallIptables puts a program of the iptables family on the machine, with its -restore.
func (n *Node) InstallIptables(program string) {
	n.Installed[program] = func(command machine.Command) (string, error) {
		if slices.Contains(command.Args, "-S") {
			return n.Text(FilterTable(program)), nil
		}
		return program + " v1.8.11 (nf_tables)\n", nil
	}
	n.Installed[program+"-restore"] = func(command machine.Command) (string, error) {
		script, err := io.ReadAll(command.Stdin)
		if err == nil {
			err = n.Change(command.Args...)
		}
		if err != nil {
			return "", err
		}
		rules := slices.Collect(strings.Lines(n.Text(FilterTable(program))))
		for line := range strings.Lines(string(script)) {
			rules = withRule(rules, line)
		}
		n.Write(FilterTable(program), strings.Join(rules, ""))
		return "", nil
	}
}

func withRule(rules []string, line string) []string {
	without := func(prefix string) []string {
		return slices.DeleteFunc(rules, func(rule string) bool { return strings.HasPrefix(rule, prefix) })
	}
	words := strings.Fields(line)
	if chain, declared := strings.CutPrefix(words[0], ":"); declared {
		return append(withRule(withRule(rules, "-F "+chain), "-X "+chain), "-N "+chain+"\n")
	}
	switch words[0] {
	case "-A":
		return append(rules, line)
	case "-D":
		return without("-A" + line[2:])
	case "-F":
		return without("-A " + words[1] + " ")
	case "-X":
		return without("-N " + words[1] + "\n")
	case "-I":
		number, _ := strconv.Atoi(words[2])
		rule := "-A " + words[1] + " " + strings.Join(words[3:], " ") + "\n"
		for i := range rules {
			if strings.HasPrefix(rules[i], "-A "+words[1]+" ") {
				if number--; number == 0 {
					return slices.Insert(rules, i, rule)
				}
			}
		}
		return append(rules, rule)
	}
	return rules
}
