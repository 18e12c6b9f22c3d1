package rollout

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/trust"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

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
	// keys, if set, have signed the release.
	keys  trust.Keys
	api   *fakeapi.Server
	hosts map[string]*fakeHost
	// podStatus is that of each new pod of the rollout.
	podStatus corev1.PodStatus
	// events lists the backups, drains and installs, and calls counts all that was asked.
	events []string
	calls  int
	// before is called before each call, which fails if it does.
	before func() error
}

type fakeHost struct {
	name, id, keys string
	// received holds the files that were sent, by path.
	received map[string]string
	free     int64
	// broken fails its install, and pinned its drain.
	broken, pinned bool
	jobs           map[string]*fakeJob
}

type fakeJob struct {
	state jobState
	log   string
	looks int
}

func newWorld(t *testing.T, from string, names ...string) *world {
	w := &world{Node: fakenode.New(t), t: t, api: fakeapi.For(t), hosts: map[string]*fakeHost{}}
	w.before = func() error { return nil }
	w.Unpack(treetest.Release(from))
	w.Programs, w.Connect = w, w.api.Connect
	w.api.Intercept = func(fakeapi.Request) error { return w.call(context.Background()) }
	w.api.Mutate = func(_ fakeapi.Request, object fakeapi.Object) {
		if pod, isPod := object.(*corev1.Pod); isPod {
			pod.Status = w.podStatus
		}
	}
	w.podStatus.Phase = corev1.PodRunning
	w.Write(component.AdminKubeconfig, "current-context: c\ncontexts: [{name: c, context: {cluster: c}}]\n"+
		"clusters: [{name: c, cluster: {server: 'https://192.0.2.1'}}]\n")
	for _, name := range []string{"ca.crt", "healthcheck-client.crt", "healthcheck-client.key"} {
		w.Write(component.PKIDir+"/etcd/"+name, "")
	}
	w.Write(component.ArgsDir+"/etcd.env", "--name=cp1 --advertise-client-urls=https://cp1:2379 --initial-advertise-peer-urls=https://cp1:2380\n")
	must(t, w.Units.Do(t.Context(), "start", "etcd.service"))
	own := state.Node{Name: "cp1", ControlPlane: true, Servers: []state.Server{{Name: component.Etcd}}}
	must(t, own.Write(w.Machine))
	for _, name := range names {
		node := readyNode(name, from)
		if strings.HasPrefix(name, "cp") {
			w.Cluster.Etcd.Add(name, name)
		}
		w.api.Put(&node)
		w.hosts[name] = &fakeHost{name: name, id: "old", free: 1 << 30, jobs: map[string]*fakeJob{}, received: map[string]string{}}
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
	pack, _ := bundles.LoadOrStore(version, sync.OnceValue(func() []byte { return treetest.Bundle(w.t, treetest.Release(version)) }))
	w.Write("/root/"+version, string(pack.(func() []byte)()))
	file, err := os.Open(w.Path("/root/" + version))
	must(w.t, err)
	w.t.Cleanup(func() { file.Close() })
	b, err := bundle.Verify(w.t.Context(), file)
	must(w.t, err)
	opened := bundle.Opened{Bundle: b, File: file}
	if w.keys != nil {
		opened.Signed = &bundle.Signed{Name: "signed.tar.zst", List: []byte("list"), Signature: []byte("signature")}
	}
	return opened
}

// rollOut does what the command and its unit do.
func (w *world) rollOut(ctx context.Context) error {
	w.events, w.Notes = nil, nil
	if err := Start(ctx, w.Machine, w.request, []bundle.Opened{w.verified(patch)}, w.keys); err != nil {
		return err
	}
	result, err := Work(ctx, w.Machine)
	w.Notes = append(w.Notes, result)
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
		if node := w.node(name); node.Spec.Unschedulable || len(node.Annotations) > 0 || h.jobs[installUnit+".service"] != nil || len(h.received) > 0 {
			w.t.Errorf("%s is left as %+v, %+v, %+v", name, node.Annotations, node.Spec, h)
		}
	}
	left := slices.DeleteFunc(w.api.Paths(), func(path string) bool { return !strings.Contains(path, "/kube-system/") })
	if left = append(left, w.Glob(outgoing)...); len(left) > 0 {
		w.t.Errorf("there remain %q", left)
	}
}

func (w *world) call(ctx context.Context) error {
	w.calls++
	return errors.Join(w.before(), ctx.Err())
}

func (*world) Has(string) bool { return true }

func (w *world) Run(ctx context.Context, command machine.Command) (string, error) {
	if err := w.call(ctx); err != nil {
		return "", err
	}
	args, h := command.Args, w.hosts["cp1"]
	switch {
	case args[2] == "backup":
		w.events = append(w.events, "backup")
		return "", os.WriteFile(args[3], nil, 0o600)
	case args[3] == "drain":
		w.events = append(w.events, "drain "+args[4])
		if !w.node(args[4]).Spec.Unschedulable {
			w.t.Errorf("%s is drained with no cordon", args[4])
		}
		if w.hosts[args[4]].pinned {
			fmt.Fprint(command.Stderr, "budget\nbud", "get\n")
			return "", errors.New("exit status 1")
		}
		return "", nil
	case args[3] == "exec":
		var pod corev1.Pod
		w.api.GetAt("/api/v1/namespaces/kube-system/pods/"+args[slices.Index(args, "--")-1], &pod)
		h = w.hosts[pod.Spec.NodeName]
	}
	args = args[slices.Index(args, "-ec")+2:]
	return w.script(h, args[0], args[1:], command.Stdin)
}

func (w *world) script(h *fakeHost, name string, args []string, stdin io.Reader) (string, error) {
	j := h.jobs[args[0]]
	switch name {
	case inspect.name:
		keys := none
		if h.keys != "" {
			keys = fmt.Sprintf("%x", sha256.Sum256([]byte(h.keys)))
		}
		return fmt.Sprintf("%s\n%d 1\n%s\n", h.id, h.free, keys), nil
	case receive.name:
		var data bytes.Buffer
		if _, err := data.ReadFrom(stdin); err != nil || fmt.Sprintf("%x", sha256.Sum256(data.Bytes())) != args[2] {
			return "", errors.New("the bundle arrived damaged")
		}
		if args[0] == state.TrustFile.Path {
			h.keys = data.String()
		} else {
			h.received[args[0]] = data.String()
		}
	case discard.name:
		maps.DeleteFunc(h.received, func(name, _ string) bool { return strings.HasPrefix(name, args[0]+"/") })
	case startJob.name:
		if j == nil {
			w.start(h, args[0], args[2:])
		}
	case clearJob.name:
		if j != nil && !j.state.runs() {
			delete(h.jobs, args[0])
		}
	case lookAtJob.name:
		if j == nil {
			return string(absent) + "\n", nil
		}
		if j.looks++; j.looks == 3 && args[0] == installUnit+".service" {
			w.endInstall(h, j)
		}
		from, err := strconv.Atoi(args[2])
		return string(j.state) + "\n" + j.log[from-1:], err
	}
	return "", nil
}

func (w *world) start(h *fakeHost, unit string, command []string) {
	if command[2] == "install" {
		w.events = append(w.events, "install "+h.name)
		for _, other := range w.hosts {
			if j := other.jobs[unit]; j != nil && j.state.runs() {
				w.t.Errorf("%s and %s install at once", h.name, other.name)
			}
		}
		own, read := h.name == "cp1", func(name string) string { return h.received[name] }
		if own {
			read = w.Text
		}
		if own != (command[0] == w.request.Program) || command[4] != fmt.Sprintf("--sha256=%x", sha256.Sum256([]byte(read(command[3])))) {
			w.t.Errorf("%s lacks the bundle for %q", h.name, command)
		}
		dir, signed := strings.CutSuffix(command[3], "signed.tar.zst")
		if h.keys != "" && (!signed || read(dir+checksums.FileName) != "list" || read(dir+checksums.SignatureName) != "signature") {
			w.t.Errorf("%s cannot check the signature for %q", h.name, command)
		}
	}
	h.jobs[unit] = &fakeJob{state: "running", log: "switching\nhalf a "}
}

func (w *world) endInstall(h *fakeHost, j *fakeJob) {
	if h.broken {
		j.state, j.log = failed, j.log+"line\nthe node is back"
		return
	}
	request, err := requestFile.Read(w.Machine)
	must(w.t, err)
	j.state, j.log = succeeded, j.log+"line\n"
	w.edit(h.name, func(node *corev1.Node) {
		h.id = request.Bundles[node.Status.NodeInfo.Architecture].ID
		node.Labels[kube.ReleaseLabel], node.Status.NodeInfo.KubeletVersion = request.Tag, request.Kubernetes
	})
}
