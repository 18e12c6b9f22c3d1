package charts

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
	"hyperpack/internal/testkit/treetest"
)

// plane is a control plane whose Helm is a stand-in. A chart's archive is a word, and makes a StatefulSet with one pod.
// The pod crash-loops if that word or the site's values say "crash".
type plane struct {
	*runningnode.Node
	api *fakeapi.Server
	// calls lists what Helm and kubectl were asked to change.
	calls []string
	// cutAt names the verb in which the power fails. failHooks makes each rollback hook fail.
	cutAt     string
	cut       context.CancelFunc
	failHooks bool
	// failRollbacks is how many rollbacks fail to apply. left lists the revision whose objects each rollback would remove.
	failRollbacks int
	left          []int
}

func newPlane(t *testing.T) *plane {
	p := &plane{Node: runningnode.New(t, "KUBE_MODE: units")}
	p.api = p.Cluster.API
	p.Installed["hyperkube"] = p.helm
	p.Installed["kubectl"] = func(c machine.Command) (string, error) {
		p.calls = append(p.calls, "kubectl "+c.Args[1])
		return "", nil
	}
	p.api.Intercept = func(r fakeapi.Request) error {
		for _, pod := range fakeapi.All[corev1.Pod](p.api) {
			if len(pod.Status.ContainerStatuses) > 0 && !isReady(&pod) && strings.HasSuffix(r.Path, "/pods") {
				pod.Status.ContainerStatuses[0].RestartCount++
				p.api.Put(&pod)
			}
		}
		return nil
	}
	return p
}

// peer returns another control plane of the same cluster.
func (p *plane) peer(t *testing.T, name string) *plane {
	other := newPlane(t)
	other.Cluster, other.api, other.Record.Name = p.Cluster, p.api, name
	other.Must(other.Record.Write(other.Machine))
	return other
}

// install puts a version's files on the node. Each chart is NAME=WORD.
func (p *plane) install(version string, charts ...string) *releaseinfo.Release {
	release, files := treetest.Release(fakenode.Version), map[string]fstree.Content{}
	release.Product = &releaseinfo.Product{Name: "acme", Version: version}
	sum := func(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }
	for _, chart := range charts {
		name, word, _ := strings.Cut(chart, "=")
		c := releaseinfo.Chart{Name: name, Namespace: name, Version: version, SHA256: sum(word), ValuesSHA256: sum("{}"),
			Images: []string{"example.com/" + word + ":1"}, SkippedImages: []string{"example.com/app:1"}}
		release.Charts, files[c.ArchiveName()], files[c.ValuesName()] = append(release.Charts, c), fstree.Text(word), fstree.Text("{}")
	}
	tree, err := installtree.Tree(installtree.Inputs{Release: release, Arch: runtime.GOARCH, Charts: files,
		Binary: fstree.Text(treetest.Binary(release.Version)), ImagesHead: fstree.Text("head"), ImagesTail: fstree.Text("tail")})
	p.Must(err)
	for _, entry := range tree.Entries() {
		if entry.Kind == fstree.Regular && strings.HasPrefix(entry.Path, installtree.DataDir) {
			data, err := entry.Content.ReadAll()
			p.Must(err)
			p.Write(entry.Path, string(data))
		}
	}
	return release
}

func (p *plane) request(caller Caller, given ...string) Request {
	slot, err := installed.InUse(p.Machine)
	p.Must(err)
	request := Request{Caller: caller, Slot: slot, Timeout: time.Minute, Values: values.Set{}}
	for _, argument := range given {
		chart, text, _ := strings.Cut(argument, "=")
		request.Values[chart], err = values.Parse([]byte(text))
		p.Must(err)
	}
	return request
}

// apply requires an error with this text, or with "" none, and these calls. Each given value is CHART=TEXT.
func (p *plane) apply(caller Caller, wantErr, wantCalls string, given ...string) {
	p.T.Helper()
	var ctx context.Context
	ctx, p.cut = context.WithCancel(p.T.Context())
	defer p.cut()
	p.calls = nil
	err := Apply(ctx, p.Machine, p.request(caller, given...))
	if (err == nil) != (wantErr == "") || err != nil && !strings.Contains(err.Error(), wantErr) {
		p.T.Fatalf("got the error %v, want %q\n%s", err, wantErr, p.Said())
	}
	if got := strings.Join(p.calls, ", "); got != wantCalls {
		p.T.Fatalf("got the calls %q, want %q\n%v\n%s", got, wantCalls, err, p.Said())
	}
}

func (p *plane) wantStatus(parts ...string) Status {
	p.T.Helper()
	s, err := Observe(p.T.Context(), p.Machine)
	p.Must(err)
	for _, part := range parts {
		if !strings.Contains(fmt.Sprintf("%+v", s), part) {
			p.T.Errorf("the status lacks %q: %+v", part, s)
		}
	}
	return s
}

// stored is a revision as Helm stores it.
type stored struct {
	Info struct {
		Status      string `json:"status"`
		Description string `json:"description"`
	} `json:"info"`
	Config   json.RawMessage `json:"config"`
	Manifest string          `json:"manifest"`
	Version  int             `json:"version"`
}

func (p *plane) revisions(chart string) (all []stored) {
	for _, secret := range fakeapi.All[corev1.Secret](p.api) {
		if secret.Labels["name"] == chart {
			var s stored
			p.Must(decodeRevision(&secret, &s))
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b stored) int { return a.Version - b.Version })
	return all
}

func (p *plane) wantHistory(want string) {
	p.T.Helper()
	const chart = "app"
	var got []string
	for _, s := range p.revisions(chart) {
		got = append(got, s.Info.Status)
	}
	if strings.Join(got, " ") != want {
		p.T.Errorf("the revisions of %s are %q, want %q", chart, got, want)
	}
}

func (p *plane) store(chart string, s stored, status string) {
	s.Info.Status = status
	data, err := encodeRevision(s)
	p.Must(err)
	p.api.Put(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: chart}}, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: chart, Name: fmt.Sprintf("sh.helm.release.v1.%s.v%d", chart, s.Version),
			Labels: map[string]string{"owner": "helm", "name": chart, "status": status, "version": strconv.Itoa(s.Version)}},
		Data: map[string][]byte{revisionKey: data},
	})
}

const renderedChart = `---
# Source: %[1]s/templates/app.yaml
# %[2]s
{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s}, spec: {template: {spec: {containers: [{image: "%[3]s"}]}}}}
---
{apiVersion: v1, kind: Secret, metadata: {name: generated}}
`

// renderedCRD is a file that `helm template` has made, so it has a Source line of its own.
const renderedCRD = `---
# Source: %s/crds/a.yaml
---
# Source: upstream/templates/crd.yaml
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: as.example.com},
  spec: {group: example.com, names: {kind: A}, versions: [{name: v1}]}}
`

func (p *plane) helm(c machine.Command) (string, error) {
	verb, chart := c.Args[2], c.Args[3]
	input, _ := io.ReadAll(c.Stdin)
	refuse := func(text string) (string, error) {
		fmt.Fprintln(c.Stderr, "Error: "+text)
		return "", errors.New("exit status 1")
	}
	if verb == "show" {
		if word, _ := os.ReadFile(c.Args[4]); strings.Contains(string(word), "crd") {
			return fmt.Sprintf(renderedCRD, "any"), nil
		}
		return "", nil
	}
	var next stored
	if word, err := os.ReadFile(c.Args[4]); err == nil {
		site := struct{ Image, Word string }{Image: "example.com/app:1"}
		p.Must(yaml.Unmarshal(input, &site))
		if string(word) == "strict" && len(site.Word) < 4 {
			return refuse("values don't meet the specifications of the schema(s):\n- at '/word': '" + site.Word + "' does not match pattern '^.{4}'")
		}
		next.Config, _ = yaml.YAMLToJSON(input)
		next.Manifest = fmt.Sprintf(renderedChart, chart, string(word)+" "+site.Word, site.Image)
		if slices.Contains(c.Args, "--include-crds") && strings.HasPrefix(string(word), "crd") {
			return fmt.Sprintf(renderedCRD, chart) + next.Manifest, nil
		}
	}
	if verb == "template" {
		return next.Manifest, nil
	}
	p.calls = append(p.calls, verb+" "+chart)
	history, secret := p.revisions(chart), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: chart, Name: "generated"}}
	if len(history) > 0 {
		if last := history[len(history)-1]; strings.HasPrefix(last.Info.Status, "pending") {
			return refuse("another operation is in progress")
		} else if next.Version = last.Version; verb == "uninstall" {
			p.store(chart, last, uninstalled)
			p.api.Delete(secret)
			return "", nil
		}
	}
	if next.Version++; verb == "rollback" {
		old := history[slices.IndexFunc(history, func(s stored) bool { return strconv.Itoa(s.Version) == c.Args[4] })]
		next.Config, next.Manifest, next.Info.Description = old.Config, old.Manifest, "Rollback to "+c.Args[4]
		p.left = append(p.left, next.Version-1)
	}
	p.store(chart, next, "pending-"+verb)
	if verb == p.cutAt {
		p.cutAt = ""
		p.cut()
		return "", context.Canceled
	} else if verb == "rollback" && p.failHooks && !slices.Contains(c.Args, "--no-hooks") {
		return refuse("a hook failed")
	} else if verb == "rollback" && p.failRollbacks > 0 {
		p.failRollbacks--
		next.Info.Description = fmt.Sprintf("Rollback %q failed: a webhook is down", chart)
		p.store(chart, history[len(history)-1], superseded)
		p.store(chart, next, failed)
		return refuse("a webhook is down")
	}
	for _, old := range history {
		if old.Info.Status == deployed {
			p.store(chart, old, superseded)
		}
	}
	p.store(chart, next, deployed)
	p.api.Put(secret)
	p.runPod(chart, strings.Contains(next.Manifest, "crash"))
	return "", nil
}

func (p *plane) runPod(chart string, crashes bool) {
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: chart, Name: chart}}
	p.api.Put(set)
	p.api.Get(set)
	set.Status = appsv1.StatefulSetStatus{ObservedGeneration: set.Generation}
	p.api.Put(set, podOf(set, chart+"-0", !crashes))
	p.api.Serve("/api/v1/namespaces/"+chart+"/pods/"+chart+"-0/log", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "starting\nfatal: crash-word is wrong")
	}))
}

func podOf(owner metav1.Object, name string, ready bool) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: name, UID: types.UID(name),
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Owner", Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", Ready: ready}}
	if ready {
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	} else {
		pod.Status.ContainerStatuses[0].State.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
	}
	return pod
}
