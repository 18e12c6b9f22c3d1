package rollout

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const leasePath = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/" + leaseName

const older, base, patch = "v1.36.3", "v1.37.1", "v1.37.2"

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

// world is a cluster as a rollout meets it: an API server, and on each node a stand-in for each script.
// The rollout runs on cp1.
type world struct {
	*fakenode.Node
	t       *testing.T
	request Request
	// nextKeys are those that the release names.
	nextKeys trust.Policy
	// keys, if set, have signed the release.
	keys  trust.Keys
	api   *fakeapi.Server
	hosts map[string]*fakeHost
	// files holds the release of each file, by its SHA-256.
	files map[string]installtree.Description
	// podStatus is that of each new pod of the rollout.
	podStatus corev1.PodStatus
	// next is the version of Kubernetes to roll out, and product that of the product, if there is one.
	next, product string
	values        values.Set
	// charts is the version of the product that the cluster runs, with "?" while it is not judged. crashes never becomes ready.
	charts, crashes string
	// events lists the backups, drains and installs, and calls counts all that was asked.
	events []string
	calls  int
	// features holds what each of cp1's binaries lists, and savedVolumes says that the last backup was asked for them.
	features     map[string]string
	savedVolumes bool
	// before is called before each call, which fails if it does.
	before func() error
}

func newWorld(t *testing.T, from string, names ...string) *world {
	w := &world{Node: fakenode.New(t), t: t, api: fakeapi.For(t), hosts: map[string]*fakeHost{}, files: map[string]installtree.Description{}}
	w.before = func() error { return nil }
	w.Unpack(treetest.Release(from))
	w.Programs, w.Connect = w, w.api.Connect
	w.api.Intercept = func(fakeapi.Request) error { return w.call(context.Background()) }
	w.api.Mutate = func(_ fakeapi.Request, object fakeapi.Object) {
		if pod, isPod := object.(*corev1.Pod); isPod {
			pod.Status = w.podStatus
		}
	}
	w.podStatus.Phase, w.next = corev1.PodRunning, patch
	w.Write(component.AdminKubeconfig, "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: 'https://192.0.2.1'}}]\n")
	for _, name := range []string{"ca.crt", "healthcheck-client.crt", "healthcheck-client.key"} {
		w.Write(component.PKIDir+"/etcd/"+name, "")
	}
	w.Write(component.ArgsDir+"/etcd.env", "--name=cp1 --advertise-client-urls=https://cp1:2379 --initial-advertise-peer-urls=https://cp1:2380\n")
	must(t, w.Units.Do(t.Context(), "start", "etcd.service"))
	own := state.Node{Name: "cp1", Kubernetes: from, ControlPlane: true, Servers: []state.Server{{Name: component.Etcd}}}
	must(t, own.Write(w.Machine))
	for _, name := range names {
		node := readyNode(name, from)
		if strings.HasPrefix(name, "cp") {
			w.Cluster.Etcd.Add(name, name)
		}
		w.api.Put(&node)
		w.hosts[name] = &fakeHost{name: name, current: installtree.Description{ID: "old", Release: treetest.Release(from)}, free: 1 << 30, jobs: map[string]*fakeJob{}, received: map[string]string{}}
	}
	w.request = Request{Program: "/root/hyperkube", Timeout: time.Minute, DrainTimeout: time.Minute}
	return w
}

func readyNode(name, version string) (node corev1.Node) {
	node.Name, node.Labels = name, map[string]string{kube.ReleaseLabel: version}
	if strings.HasPrefix(name, "cp") {
		node.Labels[kube.ControlPlaneLabel] = ""
	}
	node.Status = corev1.NodeStatus{
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		Addresses:  []corev1.NodeAddress{{Address: name}},
		NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: version, Architecture: treetest.Release(version).Platforms[0].Arch},
	}
	return node
}

func (w *world) node(name string) (node corev1.Node) {
	if !w.api.GetAt("/api/v1/nodes/"+name, &node) {
		w.t.Fatalf("there is no Node %s", name)
	}
	return node
}

func (w *world) edit(name string, change func(*corev1.Node)) {
	node := w.node(name)
	change(&node)
	w.api.Put(&node)
}

var bundles sync.Map

func (w *world) verified(version string) bundle.Opened {
	pack, _ := bundles.LoadOrStore(version+w.product, sync.OnceValue(func() []byte {
		release := treetest.Release(version)
		if w.product != "" {
			treetest.AddProduct(release, w.product)
		}
		return treetest.Bundle(w.t, release)
	}))
	w.Write("/root/"+version+w.product, string(pack.(func() []byte)()))
	file, err := os.Open(w.Path("/root/" + version + w.product))
	must(w.t, err)
	w.t.Cleanup(func() { file.Close() })
	b, err := bundle.Verify(w.t.Context(), file)
	must(w.t, err)
	opened := bundle.Opened{Bundle: b, File: file, SHA256: fmt.Sprintf("%x", sha256.Sum256(pack.(func() []byte)()))}
	w.files[opened.SHA256] = b.Description
	if w.keys != nil {
		opened.Signed = &bundle.Signed{Name: "signed.tar.zst", List: []byte("list"), Signature: []byte("signature")}
	}
	return opened
}

// rollOut does what the command and its unit do.
func (w *world) rollOut(ctx context.Context) error {
	return w.startAndWork(ctx, w.source(w.verified(w.next)))
}

func (w *world) source(files ...bundle.Opened) Source {
	source := Source{Values: w.values}
	for _, file := range files {
		source.Steps = append(source.Steps, bundle.Step{Files: []bundle.Opened{file}, Policy: trust.Policy{Keys: w.keys}, Next: w.nextKeys})
	}
	return source
}

func (w *world) startAndWork(ctx context.Context, source Source) error {
	w.events, w.Notes = nil, nil
	if err := Start(ctx, w.Machine, w.request, source); err != nil {
		return err
	}
	return w.work(ctx)
}

func (w *world) work(ctx context.Context) error {
	err := workAll(ctx, w.Machine, func(result string) { w.Notes = append(w.Notes, result) })
	if err != nil {
		w.Notes = append(w.Notes, err.Error())
	}
	w.hosts["cp1"].jobs[rolloutUnit+".service"].state = succeeded
	return err
}

func (w *world) wantEvents(want string) {
	w.t.Helper()
	if got := strings.Join(w.events, ", "); got != want {
		w.t.Errorf("the rollout did\n%s\nand should have done\n%s\n%s", got, want, w.Said())
	}
}

// wantTidy requires that nothing of a rollout is left but its backup.
func (w *world) wantTidy() {
	w.t.Helper()
	for name, h := range w.hosts {
		if node := w.node(name); node.Spec.Unschedulable || len(node.Annotations) > 0 || h.jobs[installUnit+".service"] != nil || len(h.received) > 0 || h.older != nil || h.keptKeys != nil {
			w.t.Errorf("%s is left as %+v, %+v, %+v", name, node.Annotations, node.Spec, h)
		}
	}
	left := slices.DeleteFunc(w.api.Paths(), func(path string) bool { return !strings.Contains(path, "/kube-system/") })
	if left = append(left, w.Glob(state.OutgoingDir)...); len(left) > 0 {
		w.t.Errorf("there remain %q", left)
	}
}

func (w *world) call(ctx context.Context) error {
	w.calls++
	return errors.Join(w.before(), ctx.Err())
}
