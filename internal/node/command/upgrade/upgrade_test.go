package upgrade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

func TestUpgradeAndRollBack(t *testing.T) {
	for _, mode := range []kubeenv.Mode{kubeenv.Pods, kubeenv.Units} {
		w := newWorld(t, mode, true, older)
		wantError(t, w.rollback(false), "no previous release")
		must(t, w.install(base))
		w.want(base, older+" "+base)
		wantError(t, w.install(older), "use `hyperkube node rollback`")
		wantError(t, w.rollback(false), "--restore-snapshot also puts back")
		w.wantNothingStopped()

		must(t, w.rollback(true))
		w.want(older, older)
		if !w.did("restore for binary of " + older) {
			t.Errorf("the snapshot was not restored for the release that reads it: %q", w.Changes)
		}
		must(t, w.rollback(true))
		w.want(base, older+" "+base)

		must(t, w.install(patch))
		must(t, w.rollback(false))
		w.want(base, strings.Join([]string{older, base, patch, base}, " "))
		if snapshots := w.Glob(state.SnapshotDir + "/*"); len(snapshots) != 1 {
			t.Errorf("the snapshots are %q", snapshots)
		}
	}
}

func TestARollbackWithNoSnapshot(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, older)
	must(t, w.install(base))
	w.Delete(state.SnapshotDir)
	wantError(t, w.rollback(true), "no snapshot of etcd from "+older)
	wantError(t, w.rollback(false), "your own backup, then add --force")
	w.Write(database, older)
	w.Force = true
	must(t, w.rollback(false))
	w.want(older, older)
}

// eachFailure fails each call of a command in turn, and with disk each change to the releases too.
func eachFailure(t *testing.T, prepare func(*testing.T) *world, disk bool, command func(*world) error, check func(*world, error)) {
	t.Helper()
	for failAt := 1; !t.Failed(); failAt++ {
		w := prepare(t)
		if w.FailAt = failAt; disk {
			w.Store.BeforeChange = func() error { return w.Change("write to /usr") }
		}
		err := command(w)
		if len(w.Changes) < failAt {
			return
		}
		w.FailAt = 0
		if check(w, err); t.Failed() {
			t.Logf("after failing %q: %v\n%s", w.Changes[failAt-1], err, w.Said())
		}
	}
}

func TestAnyFailureLeavesTheNodeWholeAndRunning(t *testing.T) {
	for _, each := range []struct {
		mode         kubeenv.Mode
		controlPlane bool
		from         string
		broken, disk bool
	}{
		{kubeenv.Pods, true, older, false, true}, {kubeenv.Units, true, base, false, false}, {kubeenv.Pods, false, base, false, false},
		{kubeenv.Units, true, older, true, true}, {kubeenv.Pods, true, base, true, false}, {kubeenv.Pods, false, older, true, false},
	} {
		t.Run(fmt.Sprint(each), func(t *testing.T) {
			t.Parallel()
			prepare := func(t *testing.T) *world {
				w := newWorld(t, each.mode, each.controlPlane, each.from)
				if each.broken {
					w.broken = patch
				}
				return w
			}
			eachFailure(t, prepare, each.disk, func(w *world) error { return w.install(patch) }, func(w *world, err error) {
				version := w.whole()
				if err == nil && version != patch || each.broken && version != each.from {
					t.Errorf("the node is on %s", version)
				}
				if version == base && w.did("restore") {
					t.Errorf("what was written within a minor version is dropped: %s", w.Text(database))
				}
				if w.broken = ""; w.install(patch) != nil || w.whole() != patch {
					t.Error("a second try fails too")
				}
			})
		})
	}
}

func TestAnyFailureOfARestoreLosesNoData(t *testing.T) {
	for _, to := range []string{older, base} {
		prepare := func(t *testing.T) *world {
			w := newWorld(t, kubeenv.Pods, true, older)
			must(t, w.install(base))
			if to == base {
				must(t, w.rollback(true))
			}
			return w
		}
		eachFailure(t, prepare, false, func(w *world) error { return w.rollback(true) }, func(w *world, err error) {
			if (err == nil) == (to == older) {
				w.want(older, older)
			} else {
				w.want(base, older+" "+base)
			}
		})
	}
}

func TestADiskThatFillsWhileTheNewReleaseIsTried(t *testing.T) {
	for from, want := range map[string]string{base: "the node is back on " + base, older: "the servers were started on " + patch} {
		w := newWorld(t, kubeenv.Units, true, from)
		w.broken = patch
		restore := w.Installed["etcd"]
		w.Installed["etcd"] = func(machine.Command) (string, error) { return "", unix.ENOSPC }
		wantError(t, w.install(patch), want)
		if left := w.Glob(dataDir + "/*"); len(left) != 1 {
			t.Errorf("the failed restore left %q", left)
		}
		if from == base {
			w.want(base, base+" "+patch+" "+base)
			continue
		}
		// The older minor version cannot read the data, so the way back must stay open.
		w.want(patch, older+" "+patch)
		w.Installed["etcd"] = restore
		must(t, w.rollback(true))
		w.want(older, older)
	}
}

func TestAnInterruptGoesBack(t *testing.T) {
	w := newWorld(t, kubeenv.Pods, true, base)
	must(t, w.install(patch))
	ctx, cancel := context.WithCancel(t.Context())
	cp := w.Installed["cp"]
	w.Installed["cp"] = func(command machine.Command) (string, error) { cancel(); return cp(command) }
	if _, err := w.Rollback(ctx, false); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	w.want(patch, base+" "+patch)
}

func TestWhatWouldFailIsFoundBeforeAnythingStops(t *testing.T) {
	for want, spoil := range map[string]func(*world){
		"for a snapshot of etcd in " + state.SnapshotDir: func(w *world) { w.Free[state.Dir] = 0 },
		"for going back to a snapshot in " + dataDir:     func(w *world) { w.Free[dataDir] = 100 << 20 },
		"for the release in /usr/lib/hyperkube":          func(w *world) { w.Free["/usr"] = 100 },
		"run `systemctl unmask etcd.service`":            func(w *world) { w.Mask("etcd", true) },
		"run `systemctl unmask kubelet.service`":         func(w *world) { w.Mask("kubelet", true) },
		"cannot run here, or is too old":                 func(w *world) { w.mute = patch },
		"cannot run this node":                           func(w *world) { w.unfit = patch },
		"as a package": func(w *world) {
			w.Write("/var/lib/dpkg/status", "")
			w.Installed["dpkg-query"] = fakenode.Prints("hyperkube")
		},
	} {
		w := newWorld(t, kubeenv.Units, true, base)
		spoil(w)
		wantError(t, w.install(patch), want)
		w.wantNothingStopped()
		w.want(base, base)
	}
}

func TestMaskedUnitsAreLeftAlone(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, base)
	for _, unit := range []string{installtree.MonitorUnit, installtree.StartUnit, "kube-scheduler.service"} {
		w.Mask(unit, true)
	}
	for range 2 {
		must(t, w.install(patch))
		w.want(patch, base+" "+patch)
		if w.did("kube-scheduler") || w.did("hyperkube-") {
			t.Errorf("%q", w.Changes)
		}
	}
}

func TestTheServersStartThoughTheOldSetUpFails(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, base)
	w.refuses, w.broken = base, patch
	wantError(t, w.install(patch), "the node is back on "+base+", but")
	for _, unit := range []string{"etcd", "kube-apiserver", "kubelet"} {
		if running := strings.Join(w.Running(), "\n"); !strings.Contains(running, unit+".service enabled=true active=true") {
			t.Errorf("%s does not run:\n%s", unit, running)
		}
	}
}

func TestKubeadmIsNamedOnlyForAnotherVersion(t *testing.T) {
	w := newWorld(t, kubeenv.Kubeadm, true, older)
	must(t, w.install(base))
	if !strings.Contains(w.Said(), "now run `kubeadm upgrade apply "+base) || w.did("set up") {
		t.Errorf("%q\n%s", w.Changes, w.Said())
	}
	must(t, w.setUp(t.Context(), base))
	for _, advised := range []bool{true, false} {
		// The second time, a damaged release gives way to one of the same version.
		w.Write(installtree.DataDir+"/"+installtree.ImagesTailName, "")
		w.Notes = nil
		must(t, w.install(patch))
		if strings.Contains(w.Said(), "kubeadm upgrade apply") != advised || !w.did("set up") {
			t.Error(w.Said())
		}
	}
}

func TestAPackagesSnapshotIsRestoredInPlace(t *testing.T) {
	prepare := func(t *testing.T) *world {
		w := newWorld(t, kubeenv.Pods, true, older)
		wantError(t, w.rollback(true), "first put the older one back")
		w.Write(etcd.SnapshotOfTag(older)+"/snap/db", older)
		w.Write(database, older+" "+base)
		node := w.node
		node.Tag, node.Kubernetes, node.Etcd = base, base, "v3.7.0"
		must(t, node.Write(w.Node.Machine))
		return w
	}
	eachFailure(t, prepare, false, func(w *world) error { return w.rollback(true) }, func(w *world, err error) {
		if restored := strings.Contains(fmt.Sprint(err), "the data is restored"); !restored && !slices.Contains(w.Running(), "pod etcd-node1") {
			t.Errorf("the servers are stopped: %q", w.Running())
		}
	})
	w := prepare(t)
	must(t, w.rollback(true))
	w.want(older, older)
	if kept := w.Text(state.SnapshotDir + "/before-restore/snap/db"); kept != older+" "+base {
		t.Errorf("the newer data is %q", kept)
	}
}

func (w *world) join(apiVersion string) {
	plane := fakenode.New(w.t)
	plane.Unpack(treetest.Release(apiVersion))
	must(w.t, plane.Units.Do(w.t.Context(), "start", "kube-apiserver.service"))
	plane.Running()
	w.Cluster = plane.Cluster
	w.Write(component.KubeletKubeconfig, "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: 'https://192.0.2.1'}}]\n")
}

func TestAContainerdThatTheNextMinorCannotUseIsRefused(t *testing.T) {
	const next = "v1.38.0"
	w := newWorld(t, kubeenv.Pods, true, base)
	w.RuntimeVersion = "containerd://1.7.24~ds1"
	wantError(t, w.install(next), "the host has containerd 1.7.24~ds1, and Kubernetes v1.38.0 needs v2.0 or later")
	w.wantNothingStopped()
	w.want(base, base)
	w.RuntimeVersion = "containerd://2.0.0"
	must(t, w.install(next))
}

func TestAWorkerMayNotPassItsControlPlane(t *testing.T) {
	w := newWorld(t, kubeenv.Pods, false, older)
	w.join(older)
	wantError(t, w.install(base), "a worker may not be newer")
	w.Cluster.Version = base
	must(t, w.install(base))
	must(t, w.rollback(false))
	w.want(older, "")
}

func TestAMachineThatIsNoNodeOnlyWaitsForItsKubeEnv(t *testing.T) {
	w := newWorld(t, kubeenv.Pods, false, base)
	must(t, state.Forget(w.Node.Machine))
	w.Delete(component.KubeEnvFile)
	must(t, w.install(patch))
	if w.did("set up") || !w.did("start "+installtree.StartUnit) {
		t.Errorf("%q", w.Changes)
	}
}

func TestTheAPIServerStopsAfterItsClientsAndBeforeEtcd(t *testing.T) {
	w := newWorld(t, kubeenv.Units, true, base)
	must(t, w.install(patch))
	const want = "systemctl stop kube-scheduler.service kubelet.service\nsystemctl stop kube-apiserver.service\nsystemctl stop etcd.service\n"
	if did := strings.Join(w.Changes, "\n"); !strings.Contains(did, want) {
		t.Error(did)
	}
}
