//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// shopSite is a control plane in units mode and a worker, both bare, which run version 1 of the shop.
type shopSite struct {
	master, worker *testnode.Node
	orders         string
}

func newShopSite(t *testing.T) shopSite {
	vendor := newShopVendor(t)
	files := []string{vendor.next(t), vendor.next(t), vendor.next(t)}
	s := shopSite{master: testnode.Start(t, testnode.Bare), worker: testnode.Start(t, testnode.Bare)}
	testnode.Link(s.master, s.worker)
	for _, file := range files {
		giveShop(s.master, file)
	}
	giveShop(s.worker, files[0])
	s.master.WriteFile("/root/kube-env", testnode.KubeEnv(wholeCluster, "KUBE_MODE: units"), 0o600)
	atLength(t, s.master, "cd /root; echo 'greeting: "+shopGreeting+"' | ./"+shopFile(1)+" --env kube-env --values shop=/dev/stdin")
	asThePageSays(t, s.worker, "worker", "ADDRESS="+s.master.IP, "TOKEN="+s.master.Run("hyperkube", "node", "token"))
	s.orders = awaitShop(t, s.worker, s.master, 1, shopGreeting)
	return s
}

// begin starts a rollout of the version that crash-loops, and does not wait for it.
func (s shopSite) begin(t *testing.T) {
	s.master.For(t).Shell("rm -f " + rolloutLog + "; systemd-run --collect hyperkube node rollout /root/" + shopFile(3))
}

// cutAt reboots a node as soon as the rollout has logged these texts, in this order.
func (s shopSite) cutAt(t *testing.T, victim *testnode.Node, texts ...string) {
	t.Helper()
	var log []byte
	// testnode.Until would look too seldom to hit a short stage.
	for deadline := time.Now().Add(6 * time.Minute); !holdsInOrder(string(log), texts); time.Sleep(50 * time.Millisecond) {
		if log, _ = os.ReadFile(s.master.LivePath(rolloutLog)); time.Now().After(deadline) {
			t.Fatalf("the rollout never said %q:\n%s", texts, log)
		}
	}
	victim.For(t).Reboot()
	t.Logf("%s lost power after:\n%s", victim.Name, log)
}

func holdsInOrder(text string, parts []string) (found bool) {
	for _, part := range parts {
		if _, text, found = strings.Cut(text, part); !found {
			break
		}
	}
	return found
}

// want requires that the rollout ends with no command, and leaves this version serving its data on both nodes.
func (s shopSite) want(t *testing.T, version int) {
	t.Helper()
	master, worker := s.master.For(t), s.worker.For(t)
	atLength(t, master, `timeout 600 sh -c 'while [ -e /var/lib/hyperkube/rollout/outgoing ]; do sleep 1; done' || { cat `+rolloutLog+`; exit 1; }
		cat `+rolloutLog)
	wantOrders(t, awaitShop(t, worker, master, version, shopGreeting), s.orders)
	if history := shopHistory(master, "shop"); !strings.HasSuffix(strings.TrimSpace(history), "deployed") || strings.Contains(history, "pending") {
		t.Errorf("the revisions are %q", history)
	}
	for _, n := range []*testnode.Node{master, worker} {
		const product = `sed -n '/"product"/,/}/s/.*"version": "\(.\).*/\1/p' /usr/lib/hyperkube/release.json /usr/lib/hyperkube.previous/release.json`
		if got, want := strings.Fields(n.Shell(product)), []string{fmt.Sprint(version), fmt.Sprint(3 - version)}; !slices.Equal(got, want) {
			t.Errorf("the current and the previous version on %s are %s, want %s", n.Name, got, want)
		}
	}
	wantNoTrace(t, master, master, worker)
}

// change runs a command that must restart no server, and import none of Kubernetes' images.
func (s shopSite) change(t *testing.T, command string, parts ...string) {
	t.Helper()
	wantRestarts(t, s.master.For(t), func() {
		start := time.Now()
		if said := atLength(t, s.master, command, parts...); strings.Contains(said, "importing the release's images") {
			t.Error("Kubernetes' images were imported again")
		}
		t.Logf("it took %s", time.Since(start).Round(time.Second))
	})
}

func TestLongRolloutOfAProductOutlivesPowerCuts(t *testing.T) {
	t.Parallel()
	s := newShopSite(t)
	const switching, applying, goingBack = "switching from", "applying the chart shop", "taking the nodes back"
	onMaster, onWorker := s.master.Name+": "+switching, s.worker.Name+": "+switching

	step(t, "version 2 restarts nothing", func(t *testing.T) {
		s.change(t, "hyperkube node rollout /root/"+shopFile(2), "[2/2] "+s.worker.Name+": acme-shop 2.0.0", "every node runs acme-shop 2.0.0")
		s.want(t, 2)
	})
	// Before the charts a rollout goes on after the boot, so one rollout meets every cut.
	step(t, "the node that rolls out loses power at each stage", func(t *testing.T) {
		s.begin(t)
		s.cutAt(t, s.master, "checking this site's")
		s.cutAt(t, s.master, onMaster)
		s.cutAt(t, s.master, applying)
		s.cutAt(t, s.master, goingBack, onWorker)
		s.want(t, 2)
	})
	step(t, "the worker loses power in its install", func(t *testing.T) {
		s.begin(t)
		s.cutAt(t, s.worker, onWorker)
		s.want(t, 2)
	})
	step(t, "the worker loses power during the charts, and on the way back", func(t *testing.T) {
		s.begin(t)
		s.cutAt(t, s.worker, applying)
		s.cutAt(t, s.worker, goingBack, onWorker)
		s.want(t, 2)
	})
	step(t, "it goes back to version 1 on request", func(t *testing.T) {
		s.change(t, "hyperkube node rollout --back", "every node runs acme-shop 1.0.0")
		s.want(t, 1)
	})
}
