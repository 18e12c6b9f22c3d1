package upgrade

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/condition"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const (
	older, base, patch = "v1.36.3", "v1.37.1", "v1.37.2"
	dataDir            = "/var/lib/etcd"
	database           = dataDir + "/member/snap/db"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("the error is %v, and should say %q", err, text)
	}
}

// world is a node whose releases have a small stand-in for set-up, since an installer sees only its
// effects. The database holds the versions that have run on it.
type world struct {
	*fakenode.Node
	*Upgrader
	t        *testing.T
	programs machine.Programs
	node     state.Node
	// Each names a version. broken never becomes healthy, unfit fails its dry run, and the set-up of refuses changes
	// nothing. plain has no feature, and mute cannot list them.
	broken, unfit, refuses, plain, mute string
	// Under failsCheck a condition fails, and under stopsProduct the product is not ready.
	failsCheck   []string
	stopsProduct string
	// product, if set, is the version of the product in the next release, and flags are those that set-up was given.
	product string
	flags   []string
	// keys come with the next release.
	keys trust.Policy
	// duringSetUp, if set, is called by set-up, which fails if it does.
	duringSetUp func(*installed.Slot) error
}

func newWorld(t *testing.T, mode kubeenv.Mode, controlPlane bool, version string) *world {
	n := fakenode.New(t)
	store, err := installed.Open(n.Root)
	must(t, err)
	t.Cleanup(func() { store.Close() })
	w := &world{Node: n, Upgrader: &Upgrader{Machine: n.Machine, Store: store}, t: t, programs: n.Programs}
	n.Programs, n.Installed["ctr"] = w, fakenode.Prints("")
	w.node = state.Node{Name: "node1", Mode: mode, ControlPlane: controlPlane, RuntimeEndpoint: "unix:///run/containerd/containerd.sock"}
	w.node.Servers = []state.Server{{Name: component.Kubelet, Unit: "kubelet.service"}}
	if controlPlane && mode != kubeenv.Kubeadm {
		w.node.EtcdDataDir = dataDir
		for _, name := range []string{component.Etcd, component.APIServer, component.Scheduler} {
			server := state.Server{Name: name}
			if mode == kubeenv.Units {
				server.Unit = name + ".service"
			}
			w.node.Servers = append(w.node.Servers, server)
		}
	}
	n.Write(component.KubeEnvFile, "")
	n.Write(component.KubeletConfigFile, "")
	must(t, w.install(version))
	return w
}

var bundles sync.Map

func (w *world) install(version string) error {
	verify, _ := bundles.LoadOrStore(version+" "+w.product, sync.OnceValues(func() (*bundle.Bundle, error) {
		release := treetest.Release(version, component.Kubelet, component.Etcd, component.APIServer, component.Scheduler)
		if w.product != "" {
			treetest.AddProduct(release, w.product)
		}
		return bundle.Verify(context.Background(), bytes.NewReader(treetest.Bundle(w.t, release)))
	}))
	b, err := verify.(func() (*bundle.Bundle, error))()
	must(w.t, err)
	w.Changes = nil
	result, err := w.Install(w.t.Context(), b, w.keys)
	w.Notes = append(w.Notes, result)
	return err
}

func (w *world) rollback(restore bool) error {
	w.Changes = nil
	_, err := w.Rollback(w.t.Context(), restore)
	return err
}

func (w *world) Has(program string) bool { return w.programs.Has(program) }

func (w *world) Run(ctx context.Context, command machine.Command) (string, error) {
	if path.Base(command.Args[0]) != "hyperkube" {
		return w.programs.Run(ctx, command)
	}
	version := strings.Fields(w.Text(strings.TrimPrefix(command.Args[0], w.Root)))[2]
	switch command.Args[min(3, len(command.Args)-1)] {
	case feature.Verb:
		switch version {
		case w.mute:
			return "", errors.New("unknown command")
		case w.plain:
			return "", nil
		}
		return strings.Join(feature.All, "\n"), nil
	case "--json":
		return w.check(version)
	case "check":
		if version == w.stopsProduct {
			return "", errors.New("shop is not ready")
		}
		return "", nil
	case "--dry-run":
		if version == w.unfit {
			return "", errors.New("unknown flag")
		}
		return "", w.Change("dry run")
	}
	w.flags = append(w.flags, command.Args[5:]...)
	return "", w.setUp(ctx, version)
}

func (w *world) check(version string) (string, error) {
	finding := condition.Finding{Check: "etcd", Level: condition.OK}
	if slices.Contains(w.failsCheck, version) {
		finding.Level, finding.Detail = condition.Fail, "it takes no write"
	}
	output, err := json.Marshal(condition.Findings{finding})
	return string(output), err
}

func (w *world) setUp(ctx context.Context, version string) error {
	if version == w.refuses {
		return errors.New("the kube-env is faulty")
	}
	m := w.Node.Machine
	slot, err := installed.InUse(m)
	must(w.t, err)
	if w.duringSetUp != nil {
		if err := w.duringSetUp(slot); err != nil {
			return err
		}
	}
	before, err := state.ReadIfAny(m)
	if err == nil && before != nil {
		err = before.Admits(slot.Release)
	}
	if err := errors.Join(err, ctx.Err(), w.Change("set up", version)); err != nil {
		return err
	}
	node := w.node
	node.Tag, node.Kubernetes, node.Etcd = version, version, slot.Release.Etcd
	must(w.t, node.Write(m))
	for _, server := range node.Servers {
		if server.Unit == "" {
			w.Write(component.ManifestDir+"/"+server.Name+".yaml", "metadata: {namespace: kube-system, name: "+server.Name+"}\n"+
				"# "+version+" --data-dir="+dataDir+"\n")
		}
	}
	w.Write(component.ArgsDir+"/etcd.env", "--data-dir="+dataDir+"\n")
	units, err := m.ShowUnits(ctx, append(state.Owned{}.WithServers(node.Servers).Units, installtree.MonitorUnit)...)
	must(w.t, err)
	var start []string
	for name, unit := range units {
		if !unit.Masked {
			start = append(start, name)
		}
	}
	if err := m.Units.Do(ctx, append([]string{"enable", "--now"}, start...)...); err != nil {
		return err
	}
	if node.RunsEtcd() && !strings.HasSuffix(w.Text(database), version) {
		w.Write(database, strings.TrimSpace(w.Text(database)+" "+version))
	}
	if version == w.broken {
		return errors.New("the API server does not start")
	}
	return m.Remove(state.InterruptedMark)
}

// whole fails unless one release is in use, with every server running on data that it can read. It returns that release.
func (w *world) whole() string {
	w.t.Helper()
	slot, err := w.Store.Current()
	must(w.t, err)
	node, err := state.Read(w.Node.Machine)
	must(w.t, err)
	version, running := slot.Release.Version, strings.Join(w.Running(), "\n")
	if w.Text(installtree.Binary) != treetest.Binary(version) || node.Tag != version ||
		!strings.Contains(w.Text(installtree.UnitDir+"/kubelet.service"), version) {
		w.t.Errorf("%s is in use, but the binary, the units or the record (%s) are another's", version, node.Tag)
	}
	for _, server := range node.Servers {
		if !strings.Contains(running, "pod "+server.Name) && !strings.Contains(running, server.Name+".service enabled=true active=true") {
			w.t.Errorf("%s does not run on %s:\n%s", server.Name, version, running)
		}
	}
	if data := w.Text(database); node.RunsEtcd() && (data == "" || version == older && strings.Contains(data, "v1.37")) {
		w.t.Errorf("%s runs on the data %q", version, data)
	}
	return version
}

func (w *world) want(version, data string) {
	w.t.Helper()
	if got := w.whole(); got != version || w.Text(database) != data {
		w.t.Errorf("%s runs on %q, want %s on %q\n%s", got, w.Text(database), version, data, w.Said())
	}
}

func (w *world) did(text string) bool {
	return slices.ContainsFunc(w.Changes, func(change string) bool { return strings.Contains(change, text) })
}

func (w *world) wantNothingStopped() {
	w.t.Helper()
	if w.did("systemctl") || w.did("remove pod") || w.Exists(state.InterruptedMark) || w.Exists("/usr/lib/hyperkube.spare") {
		w.t.Errorf("a refusal came after %q", w.Changes)
	}
}
