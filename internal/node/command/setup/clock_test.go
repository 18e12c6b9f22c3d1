package setup

import (
	"bytes"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
)

const aYear = 365 * 24 * time.Hour

// runChrony starts a time service, which sets the clock once it has been asked this often.
func (n *testNode) runChrony(synchronizedAfter int) {
	n.Write("/usr/lib/systemd/system/chrony.service", "")
	n.check(n.Units.Do(n.T.Context(), "start", "chrony.service"))
	n.Installed["timedatectl"] = func(machine.Command) (string, error) {
		if synchronizedAfter--; synchronizedAfter >= 0 {
			return "no\n", nil
		}
		return "yes\n", nil
	}
}

func (n *testNode) wantInDate(controlPlane bool) {
	n.T.Helper()
	if cas, others := pki.OutOfDate(n.Machine, controlPlane, true, n.Clock.Now()); len(cas)+len(others) > 0 {
		n.T.Errorf("%s\n%s", slices.Concat(cas, others)[0].Against(n.Clock.Now()), n.Said())
	}
}

func TestOnlyAFirstSetUpWaitsForATimeService(t *testing.T) {
	for answers, want := range map[int][2]bool{0: {false, false}, 5: {true, false}, 1 << 20: {true, true}} {
		n := newNode(t)
		n.runChrony(answers)
		n.configure(master)
		n.configure(master)
		if waits, gaveUp := strings.Count(n.Said(), "to set the clock"), strings.Contains(n.Said(), "has not set the clock"); waits > 1 || [2]bool{waits == 1, gaveUp} != want {
			t.Errorf("after %d answers:\n%s", answers, n.Said())
		}
	}
}

func TestAClockFarBehindReplacesNothingUntilItIsVouchedFor(t *testing.T) {
	for name, vouch := range map[string]func(*testNode){
		"the clock is corrected": func(n *testNode) { n.Pass(5 * aYear) },
		"a time service":         func(n *testNode) { n.runChrony(0) },
		"the operator": func(n *testNode) {
			slot, err := installed.InUse(n.Machine)
			n.check(err)
			s, err := New(t.Context(), n.Machine, Request{Slot: slot, EnvText: []byte(master), Timeout: time.Minute, TrustClock: true})
			n.check(err)
			n.check(s.Apply(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			n.configure(master)
			ca := pki.CAs(n.Machine)[component.CAFile]
			n.Pass(-5 * aYear)
			n.wantRefusal(master, "is not valid until", "the clock says", "--trust-clock")
			findings, err := condition.Judge(t.Context(), n.Machine, condition.Status)
			if failures := findings.Failures(); err != nil || len(failures) == 0 || failures[0].Check != "clock" {
				t.Errorf("status: %v, %v", failures, err)
			}
			vouch(n)
			n.configure(master)
			n.wantInDate(true)
			if now := pki.CAs(n.Machine)[component.CAFile]; !bytes.Equal(now.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo) ||
				!bytes.Equal(now.RawSubject, ca.RawSubject) || !bytes.Equal(now.SubjectKeyId, ca.SubjectKeyId) || now.NotAfter.Before(ca.NotAfter) {
				t.Errorf("the CA was %+v, and is %+v", ca, now)
			}
		})
	}
}

func TestTheReconcilerFollowsAClockThatJumpsAheadAndBack(t *testing.T) {
	n := newNode(t)
	n.configure(master)
	for _, jump := range []time.Duration{20 * aYear, -20 * aYear} {
		n.Pass(jump)
		n.wantRepaired(jump)
		n.wantInDate(true)
	}
	n.Pass(-aYear)
	n.wantRefusal(master, "--trust-clock")
}

func TestACAThatAnotherSignedIsNotRenewed(t *testing.T) {
	n := newNode(t)
	n.MakePair("/root/root-ca", "")
	n.MakePair(component.PKIDir+"/ca", "/root/root-ca")
	n.configure(master)
	n.Pass(2 * aYear)
	n.wantRefusal(master, "ca.crt expired at", "this node cannot sign one")
}

func TestAWorkerTakesTheCAThatWasRenewedInItsLastYear(t *testing.T) {
	control := newNode(t)
	control.configure(master)
	control.Pass(8*aYear + aYear/2)
	control.configure(master)
	worker, env := control.worker(t, "node2", "192.0.2.12")
	worker.Pass(8*aYear + aYear/2)
	worker.configure(env)
	old := worker.Text(component.CAFile)
	for _, n := range []*testNode{control, worker} {
		n.Pass(aYear * 6 / 10)
		n.wantRepaired(n.Text("/proc/sys/kernel/hostname"))
	}
	for _, got := range []string{worker.Text(component.CAFile), string(worker.kubeconfig(component.ProxyKubeconfig).CA)} {
		if got == old || got != control.Text(component.CAFile) {
			t.Errorf("the worker has not got the renewed CA:\n%s\n%s", control.Said(), worker.Said())
		}
	}
	if strings.Contains(worker.Said()+control.Said(), "to restart them") {
		t.Error("pods were restarted, though the old CA is still valid")
	}
}
