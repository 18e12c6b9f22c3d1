package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestMode(t *testing.T) {
	const hint, canary = "*mangle\n:KUBE-IPTABLES-HINT - [0:0]\n", "*mangle\n:KUBE-KUBELET-CANARY - [0:0]\n"
	for name, test := range map[string]struct {
		nft, legacy, tableList, want string
		asksLegacy                   bool
	}{
		"no kubelet yet":         {"", "*mangle\n", "ip_tables_names", "nft", true},
		"nft":                    {hint, "", "", "nft", false},
		"both":                   {canary, hint, "ip_tables_names", "nft", false},
		"legacy":                 {"", hint, "ip_tables_names", "legacy", true},
		"legacy on IPv6 alone":   {"", canary, "ip6_tables_names", "legacy", true},
		"no legacy mangle table": {"", hint, "", "nft", false},
		"a comment is no chain":  {"", "*mangle\n-A INPUT --comment :KUBE-IPTABLES-HINT \n", "ip_tables_names", "nft", true},
	} {
		folder := t.TempDir()
		machine := host{programs: folder, tableLists: folder}
		files := map[string]string{
			machine.program("nft"):    "#!/bin/sh\necho '" + test.nft + "'\n",
			machine.program("legacy"): "#!/bin/sh\n: >\"$0.asked\"\necho '" + test.legacy + "'\n",
		}
		if test.tableList != "" {
			files[filepath.Join(folder, test.tableList)] = "nat\nmangle\n"
		}
		for path, text := range files {
			if err := os.WriteFile(path, []byte(text), 0o755); err != nil {
				t.Fatal(err)
			}
		}
		got := machine.mode()
		_, err := os.Stat(machine.program("legacy") + ".asked")
		if got != test.want || (err == nil) != test.asksLegacy {
			t.Errorf("%s: chose %s; asked legacy: %t", name, got, err == nil)
		}
	}
}
