package proxyrules

import (
	"context"
	"errors"
	"hash/maphash"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/testkit/fakenode"
)

func TestOnlyAChangeWithoutASyncIsDamage(t *testing.T) {
	// Each look has the rules, the last sync or ? for no answer, ! if it must report damage, and + if it must ask for a full sync.
	// With * a command of kube-proxy has ended since the last look, and with ~ one runs.
	for name, looks := range map[string]string{
		"idle":                          "a1+ a1 a1",
		"syncs":                         "a1+ b2+ c3+ c4 c4",
		"a sync that is reported late":  "a1+ b1 b2+ b3",
		"damage":                        "a1+ b1 b1! a2+ a3",
		"damage just after a sync":      "a1+ b2+ a3+ a4",
		"a restart that does not help":  "a1+ b1 b1! b1 b1 b2 b2",
		"damage that someone puts back": "a1+ b1 a1 b1",
		"a slow sync":                   "a1+ b1* c1* c1* d1* d2+",
		"a slow command":                "a1+ b1~ b1~ b1~ b1* b2+",
		"damage beside a command":       "a1+ b1 b1* b1!",
		"kube-proxy is down":            "a1+ b? b? b? a2",
	} {
		var look string
		var asked bool
		var ended int64
		d := detector{
			commands: func() (int64, bool) {
				ended += int64(strings.Count(look, "*"))
				return ended, strings.Contains(look, "~")
			},
			fullSync: func(context.Context) { asked = true },
			rules:    func(context.Context) (uint64, error) { return uint64(look[0]), nil },
			synced: func(context.Context) (string, error) {
				if look[1] == '?' {
					return "", errors.New("refused")
				}
				return look[1:2], nil
			},
		}
		for i, each := range strings.Fields(looks) {
			if look, asked = each, false; d.damaged(t.Context()) != strings.HasSuffix(look, "!") || asked != strings.HasSuffix(look, "+") {
				t.Errorf("%s: look %d is wrong", name, i)
			}
		}
	}
}

func TestOnlyKubeProxysRulesCount(t *testing.T) {
	const rules = ":KUBE-SERVICES - [0:0]\n-A OUTPUT -m comment --comment x -j KUBE-SERVICES\n-A KUBE-SVC-A -j KUBE-SEP-B\n"
	n, saved, generation, runs := fakenode.New(t), "", uint32(0), 0
	n.Installed["iptables-save"] = func(machine.Command) (string, error) { runs++; return saved, nil }
	r := &reader{
		m: n.Machine, seed: maphash.MakeSeed(), generation: func() (uint32, error) { return generation, nil },
		inspect: func(uint8, string) netfilter.Inspector {
			return func(last netfilter.Snapshot) (netfilter.Snapshot, error) { return last, nil }
		},
	}
	sum := func(text string) uint64 {
		if text != saved {
			saved, generation = text, generation+1
		}
		sum, err := r.sum(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return sum
	}
	whole := sum(rules)
	if sum(rules) != whole || runs != 1 {
		t.Errorf("an idle node ran iptables-save %d times", runs)
	}
	others := "# Generated now\n-A KUBE-ROUTER-INPUT -j DROP\n-A CNI-DN-1 -j KUBE-MARK-MASQ\n-A OUTPUT -j CNI-HOSTPORT-DNAT\n"
	if sum(others+strings.Replace(rules, "[0:0]", "[5:500]", 1)) != whole {
		t.Error("counters or other programs' rules count")
	}
	lines := slices.Collect(strings.Lines(rules))
	if slices.Reverse(lines); sum(":"+canary+" - [0:0]\n"+strings.Join(lines, "")) != whole {
		t.Error("the order or the canary counts, so full syncs would never end")
	}
	var deleted []string
	n.Installed["iptables"] = func(c machine.Command) (string, error) {
		deleted = append(deleted, strings.Join(c.Args, " "))
		return "", nil
	}
	r.askForFullSync(t.Context())
	sum(":" + canary + "\n" + strings.Repeat(rules, mostRules))
	r.askForFullSync(t.Context())
	if len(deleted) != 3 || !strings.HasSuffix(deleted[2], "mangle --delete-chain "+canary) {
		t.Errorf("a small and a large rule set ran %q", deleted)
	}
	for line := range strings.Lines(rules) {
		if sum(strings.Replace(rules, line, "", 1)) == whole {
			t.Errorf("the loss of %q goes unnoticed", line)
		}
	}
}

func TestOnlyAChainThatMasqueradesEverythingIsEmptied(t *testing.T) {
	const spare, masquerade = "-A KUBE-POSTROUTING -m mark ! --mark 0x4000/0x4000 -j RETURN\n", "-A KUBE-POSTROUTING -j MASQUERADE\n"
	for rules, want := range map[string]bool{spare + masquerade: false, "": false, spare: false, masquerade: true} {
		n, flushed := fakenode.New(t), false
		n.Installed["ip6tables"] = fakenode.Prints("")
		n.Installed["iptables"] = func(command machine.Command) (string, error) {
			flushed = flushed || slices.Contains(command.Args, "--flush")
			return rules, nil
		}
		if freeLoopback(t.Context(), n.Machine); flushed != want {
			t.Errorf("%q: flushed is %t", rules, flushed)
		}
	}
}
