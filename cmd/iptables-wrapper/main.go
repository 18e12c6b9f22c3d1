// Command iptables-wrapper runs iptables on the back end, nft or legacy, that the host's kubelet
// uses. Rules in the other one would silently not apply.
//
// It is started through links named iptables, ip6tables-restore and so on. It writes no file, so it
// works on a read-only root, and it imports next to nothing, because it runs for every call.
package main

import (
	"io"
	"os"
	"strings"
	"syscall"
)

// modeVariable names the environment variable that overrides the choice.
const modeVariable = "IPTABLES_MODE"

func main() {
	name := os.Args[0][strings.LastIndexByte(os.Args[0], '/')+1:]
	switch name {
	case "iptables", "iptables-save", "iptables-restore", "ip6tables", "ip6tables-save", "ip6tables-restore":
	default:
		exit(2, "run this through a link named iptables or ip6tables, with or without -save or -restore")
	}
	machine := host{programs: "/usr/sbin", tableLists: "/proc/net"}
	mode := os.Getenv(modeVariable)
	if mode == "" {
		mode = machine.mode()
	} else if mode != "nft" && mode != "legacy" {
		exit(2, modeVariable+" is "+mode+"; set it to nft or legacy, or unset it")
	}
	program := machine.program(mode)
	err := syscall.Exec(program, append([]string{name}, os.Args[1:]...), os.Environ())
	exit(1, program+": "+err.Error())
}

func exit(status int, message string) {
	_, _ = os.Stderr.WriteString("iptables-wrapper: " + message + "\n")
	os.Exit(status)
}

// host holds the folders in which the real programs and the kernel's lists of legacy tables are.
type host struct{ programs, tableLists string }

func (h host) program(mode string) string { return h.programs + "/xtables-" + mode + "-multi" }

// mode returns the back end whose mangle table has a chain of the kubelet's, and nft if neither has.
func (h host) mode() string {
	if h.hasKubeletChain("nft", "iptables-save") || h.hasKubeletChain("nft", "ip6tables-save") {
		return "nft"
	}
	for _, family := range []string{"ip", "ip6"} {
		// Asking legacy iptables about a table creates it, so the kernel is asked first.
		tables, _ := os.ReadFile(h.tableLists + "/" + family + "_tables_names")
		if strings.Contains(string(tables), "mangle") && h.hasKubeletChain("legacy", family+"tables-save") {
			return "legacy"
		}
	}
	return "nft"
}

// hasKubeletChain counts any failure as no: a kernel may lack either back end.
func (h host) hasKubeletChain(mode, save string) bool {
	output, input, err := os.Pipe()
	if err != nil {
		return false
	}
	defer output.Close()
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err == nil {
		defer null.Close()
	}
	// The probe must not touch our stdin, which holds the rules for iptables-restore.
	probe, err := os.StartProcess(h.program(mode), []string{save, "-t", "mangle"}, &os.ProcAttr{Files: []*os.File{null, input, null}})
	input.Close()
	if err != nil {
		return false
	}
	rules, _ := io.ReadAll(output)
	_, _ = probe.Wait()
	return strings.Contains(string(rules), "\n:KUBE-IPTABLES-HINT ") || strings.Contains(string(rules), "\n:KUBE-KUBELET-CANARY ")
}
