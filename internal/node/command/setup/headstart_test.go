package setup

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

func (n *testNode) offersHeadStart(env string) bool {
	s, err := n.prepare(env)
	n.check(err)
	s.want.Staged = true
	return s.CanHaveHeadStart(n.T.Context())
}

func TestAHeadStartIsOfferedOnlyIfTheServersNeedNothingElse(t *testing.T) {
	n, _ := upgradedByPackage(t, master)
	if !n.offersHeadStart(master) {
		t.Error("an ordinary upgrade has none")
	}
	n.Delete(component.PKIDir + "/apiserver.crt")
	if n.offersHeadStart(master) {
		t.Error("the API server would start without its certificate")
	}
}

func TestAHeadStartEndsAsAnOrdinaryRunDoes(t *testing.T) {
	for _, env := range []string{master, master + "KUBE_MODE: units\n"} {
		n, _ := upgradedByPackage(t, env)
		ctx := t.Context()
		node, err := state.Read(n.Machine)
		n.check(err)
		owned, running := state.Owned{}.WithServers(node.Servers), n.Running()
		n.Write(state.InterruptedMark, "")
		n.check(n.Apply(ctx, etcd.Stop(node, owned.Units, owned.Pods)...))

		s, err := n.prepare(env)
		n.check(err)
		var did []string
		s.perform = func(ctx context.Context, action machine.Action) error {
			did = append(did, action.String())
			return action.Do(ctx, n.Machine)
		}
		n.check(s.HeadStart(ctx))
		started := slices.IndexFunc(did, func(change string) bool { return strings.HasPrefix(change, "start ") })
		scheduler := slices.IndexFunc(did, func(change string) bool {
			return strings.Contains(change, "write "+component.ManifestDir+"/kube-scheduler")
		})
		if started < 0 || env == master && scheduler < started || !n.Exists(state.InterruptedMark) {
			t.Errorf("the head start did %q", did)
		}

		n.configure(env)
		if again := strings.Join(n.did, "\n"); strings.Contains(again, "etcd") || strings.Contains(again, "apiserver") || n.Exists(state.InterruptedMark) {
			t.Errorf("the run that follows did:\n%s", again)
		}
		if difference := cmp.Diff(running, n.Running()); difference != "" {
			t.Error(difference)
		}
	}
}
