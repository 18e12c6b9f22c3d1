package condition

import (
	"context"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

func subjectOf(n *runningnode.Node) Subject {
	n.T.Helper()
	s, err := Observe(n.T.Context(), n.Machine)
	n.Must(err)
	return s
}

// failing returns the names of the conditions that a verdict blames.
func failing(n *runningnode.Node, verdict Verdict) (names []string) {
	n.T.Helper()
	for _, f := range subjectOf(n).Judge(n.T.Context(), verdict).Failures() {
		// The fake release has no sandbox image, so that condition fails on every fake node.
		if f.Check != "sandbox image" {
			names = append(names, f.Check)
		}
	}
	return names
}

func wantBlamed(n *runningnode.Node, names ...string) {
	n.T.Helper()
	for _, verdict := range []Verdict{Status, Check} {
		if got := failing(n, verdict); !slices.Equal(got, names) {
			n.T.Errorf("verdict %d blames %q, want %q", verdict, got, names)
		}
	}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want %q, got: %v", part, err)
		}
	}
}

// turnOn records built-ins as on. The fake runs none of them unless a test makes its objects.
func turnOn(n *runningnode.Node, names ...builtin.Name) {
	n.Must(state.Settings{Cluster: n.Plan.Cluster, Here: names}.Write(n.Machine))
}

func TestEachRowComesAfterItsNeedsAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operator/troubleshooting.md")
	if err != nil {
		t.Fatal(err)
	}
	var earlier []string
	for _, c := range table {
		for _, need := range c.Needs {
			if !slices.Contains(earlier, need) {
				t.Errorf("%q needs %q, which is no earlier row", c.Name, need)
			}
		}
		if slices.Contains(earlier, c.Name) || c.In == 0 || c.Probe == nil {
			t.Errorf("%q is there twice, or no verdict can read it", c.Name)
		}
		if !strings.Contains(string(manual), "\n| "+c.Name+" |") {
			t.Errorf("docs/operator/troubleshooting.md has no row for %q", c.Name)
		}
		earlier = append(earlier, c.Name)
	}
}

func TestOneRowReachesEveryVerdict(t *testing.T) {
	const mark = "/etc/broken"
	released := table
	t.Cleanup(func() { table = released })
	table = append(slices.Clone(table), Condition{
		Name: "example", In: Preflight | Ready | working, Applies: controlPlane, Needs: []string{"forwarding"},
		Probe: func(_ context.Context, s *Subject) Finding {
			if s.Exists(mark) {
				return failure("it is broken", "remove "+mark)
			}
			return passed("it works")
		},
		Repair: func(_ context.Context, s *Subject) error { return s.Remove(mark) },
	})
	n := runningnode.New(t, "")
	before := subjectOf(n).Judge(t.Context(), Gate)
	n.Write(mark, "")
	for _, verdict := range []Verdict{Preflight, Status, Check, Gate} {
		if !slices.Contains(failing(n, verdict), "example") {
			t.Errorf("verdict %d does not read it", verdict)
		}
	}
	wantError(t, subjectOf(n).Await(t.Context(), Ready, time.Minute), "example: it is broken\n  Remedy: remove")
	fresh, _ := subjectOf(n).Judge(t.Context(), Gate).Since(before)
	wantError(t, fresh.Err(), "it is broken")

	n.Write("/proc/sys/net/ipv4/ip_forward", "0")
	if got := failing(n, Status); !slices.Equal(got, []string{"forwarding"}) {
		t.Errorf("with its need failing, status blames %q", got)
	}
	wantError(t, subjectOf(n).Await(t.Context(), Ready, time.Minute), "IP forwarding is off")
	if done, _ := Repair(t.Context(), n.Machine); n.Exists(mark) || !slices.Contains(done, "repair example: it is broken") {
		t.Errorf("repaired %q", done)
	}

	n.Write(mark, "")
	n.Record.ControlPlane = false
	n.Must(n.Record.Write(n.Machine))
	if slices.Contains(failing(n, Preflight), "example") {
		t.Error("it is judged on a worker")
	}
}

func TestAGateTellsANewFailureFromAnOldOne(t *testing.T) {
	parse := func(levels ...string) Findings {
		var all Findings
		for _, each := range levels {
			name, level, _ := strings.Cut(each, "=")
			all = append(all, Finding{Check: name, Level: Level(level)})
		}
		printed, _ := json.Marshal(all)
		all, err := ParseFindings(string(printed) + "\nError: 1 of 2 checks failed\n")
		if err != nil {
			t.Fatal(err)
		}
		return all.ForGate()
	}
	before := parse("swap=fail", "servers=ok", "firewall=warn", "product=ok", "of a later release=ok")
	fresh, old := parse("swap=fail", "servers=fail", "firewall=fail", "product=fail", "pod traffic=fail", "of a later release=fail").Since(before)
	names := func(all Findings) (text string) {
		for _, f := range all {
			text += f.Check + ","
		}
		return text
	}
	if names(fresh) != "servers,firewall,of a later release," || names(old) != "swap,pod traffic," {
		t.Errorf("new: %s old: %s", names(fresh), names(old))
	}
	if _, err := ParseFindings("sh: not found"); err == nil {
		t.Error("no error")
	}
}

func TestAFullEtcdIsBlamedAndNotItsSymptoms(t *testing.T) {
	n := runningnode.New(t, "")
	n.Record.EtcdDataDir = "/var/lib/etcd"
	n.Must(n.Record.Write(n.Machine))
	for _, name := range []string{"ca.crt", "healthcheck-client.crt", "healthcheck-client.key"} {
		n.Write(component.PKIDir+"/etcd/"+name, "")
	}
	n.Cluster.Etcd.Space = fakenode.EtcdSpace{Quota: 100 << 20, Live: 85 << 20}
	wantFinding(n, "etcd writes", "warn: etcd is nearly full (85 of 100 MiB)")

	n.Cluster.Etcd.Space.Live = 100 << 20
	turnOn(n, builtin.DNS)
	wantError(t, subjectOf(n).Await(t.Context(), Ready, time.Minute), "etcd writes: etcd is full")
	n.Crashes[component.ControllerManager] = "leader election lost"
	n.Pass(time.Minute)
	wantBlamed(n, "etcd writes")
	wantError(t, subjectOf(n).Await(t.Context(), Started, time.Minute), "etcd writes: etcd is full")

	n.Crashes[component.Etcd] = "panic: the disk is gone"
	n.Pass(time.Minute)
	if got := failing(n, Status); !slices.Equal(got, []string{"servers"}) {
		t.Errorf("with etcd down, status blames %q", got)
	}
}

func TestANewAddressIsBlamedAndNotTheBuiltins(t *testing.T) {
	n := runningnode.New(t, "")
	turnOn(n, builtin.Network)
	wantFinding(n, "built-ins", "fail: the built-in network does not work")
	n.Addresses = n.Addresses[:0]
	n.AddAddress("eth0", "192.0.2.99/24")
	wantBlamed(n, "address")
	wantFinding(n, "address", "fail: the node runs with the address 192.0.2.11, which this machine no longer has")
}

func TestANodeIsJudgedByWhatWasApplied(t *testing.T) {
	n := runningnode.New(t, "")
	n.Must(state.AppliedFile.Write(n.Machine, &state.Applied{KubeEnv: n.Text(component.KubeEnvFile)}))
	wantFinding(n, "kube-env edit", "")
	n.Write(component.KubeEnvFile, "KUBERNETES_MASTER: true\nKUBE_MODE: units\n")
	wantFinding(n, "kube-env edit", "warn: /etc/kubernetes/kube-env has an edit that is not applied")
	wantBlamed(n)
	n.Write(component.KubeEnvFile, "KUBE_MODE: unit\n")
	wantFinding(n, "kube-env", "ok: pods mode")
	wantBlamed(n, "kube-env edit")
}

func TestTheMonitorsLoopsAndAFailedRepairAreWarnings(t *testing.T) {
	n := runningnode.New(t, "")
	wantFinding(n, "monitor", "warn: it does not run")
	n.Systemctl("start", installtree.MonitorUnit)
	n.Must(state.MonitorFile.Write(n.Machine, []state.Loop{{Name: "watchdog"}, {Name: "reconciler", Problem: "it panicked"}}))
	n.Must(state.ReconcilerFile.Write(n.Machine, state.Reconciler{Problem: "a file does not stay; stop what removes it"}))
	wantFinding(n, "monitor", "warn: its loop reconciler has failed: it panicked")
	wantFinding(n, "repairs", "warn: a file does not stay")
	wantBlamed(n)
}

func TestALostKeyFailsAtOnce(t *testing.T) {
	n := runningnode.New(t, "")
	n.Write(state.ClusterFile.Path, "{}")
	n.MakeSharedKeys()
	wantFinding(n, "keys", "ok")
	n.Write(component.PKIDir+"/sa.pub", "garbage")
	n.Write(component.PKIDir+"/sa.key", "")
	n.Delete(component.PKIDir + "/ca.key")
	wantError(t, subjectOf(n).Judge(t.Context(), Status).Err(),
		"pki/sa.pub, /etc/kubernetes/pki/sa.key, /etc/kubernetes/pki/ca.key", "restore --keys FILE")
}
