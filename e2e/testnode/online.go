//go:build e2e

package testnode

import (
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Online runs a script that must succeed, under `sh -e`, on the node's disk but in the host's network. It is for a
// program that fetches Debian's packages, and has no time limit. It returns all that the script printed.
func (n *Node) Online(script string) string {
	n.t.Helper()
	resolver, err := os.ReadFile("/etc/resolv.conf")
	check(n.t, err)
	n.WriteFile("/etc/resolv.conf", string(resolver), 0o644)
	defer n.WriteFile("/etc/resolv.conf", "", 0o644)
	inside := n.Command(n.t.Context(), "sh", "-ec", script)
	command := exec.CommandContext(n.t.Context(), inside.Path,
		slices.DeleteFunc(inside.Args[1:], func(arg string) bool { return arg == "--net" })...)
	command.Env = inside.Env
	output, err := command.CombinedOutput()
	if err != nil {
		n.t.Fatalf("%s: %s: %v\n%s", n.Name, script, err, output)
	}
	return strings.TrimSpace(string(output))
}
