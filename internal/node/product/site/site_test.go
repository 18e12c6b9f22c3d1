package site

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

func archive(t *testing.T, tag string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for name, text := range map[string]string{
		"config.json":   fmt.Sprintf(`{"os":"linux","architecture":%q,"rootfs":{"type":"layers"}}`, runtime.GOARCH),
		"manifest.json": fmt.Sprintf(`[{"Config":"config.json","RepoTags":[%q]}]`, tag),
	} {
		if err := w.WriteHeader(&tar.Header{Name: name, Size: int64(len(text))}); err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(w, text)
	}
	w.Close()
	return out.String()
}

// plane is a control plane with a monitor. Its kubectl only notes the names of the objects that it is to apply.
type plane struct {
	*runningnode.Node
	watcher *Watcher
	applied []string
}

func newPlane(t *testing.T) *plane {
	p := &plane{Node: runningnode.New(t, "KUBE_MODE: units")}
	p.watcher = NewWatcher(p.Machine)
	p.Installed["kubectl"] = func(command machine.Command) (string, error) {
		text, _ := io.ReadAll(command.Stdin)
		objects, err := manifest.Decode(text)
		for _, o := range objects {
			if o.Kind == "Unknown" {
				return "", errors.New("no matches for kind")
			} else if command.Args[1] == "apply" {
				p.applied = append(p.applied, o.Name)
			}
		}
		return "", err
	}
	return p
}

// peer returns another control plane of the same cluster.
func (p *plane) peer(t *testing.T, name string) *plane {
	other := newPlane(t)
	other.Cluster, other.Record.Name = p.Cluster, name
	other.Must(other.Record.Write(other.Machine))
	return other
}

// want looks at the folders once, and compares the files' lines.
func (p *plane) want(wanted ...string) {
	p.T.Helper()
	p.Must(p.watcher.Sync(p.T.Context()))
	files, _ := state.SiteFiles.Read(p.Machine)
	if !slices.EqualFunc(files, wanted, func(f state.SiteFile, part string) bool {
		return strings.Contains(fmt.Sprint(f.Path, " ", f.Done, " ", f.Problem, f.Note), part)
	}) {
		p.T.Fatalf("want %q, got %+v", wanted, files)
	}
}

// wantApplied looks at the folders twice, which is when a change is taken up.
func (p *plane) wantApplied(names ...string) {
	p.T.Helper()
	p.applied = nil
	for range 2 {
		p.Must(p.watcher.Sync(p.T.Context()))
	}
	if !slices.Equal(p.applied, names) {
		p.T.Fatalf("applied %q, want %q\n%s", p.applied, names, p.Said())
	}
}

func (p *plane) reboot() {
	p.Delete(state.SiteFiles.Path)
	p.watcher = NewWatcher(p.Machine)
}

func namespace(name string) string {
	return "{apiVersion: v1, kind: Namespace, metadata: {name: " + name + "}}\n"
}

func TestABadFileIsNamedAndStopsNothingElse(t *testing.T) {
	p := newPlane(t)
	p.Write(AddonDir+"/a.yaml", "{apiVersion: v1, kind: Unknown, metadata: {name: a}}")
	p.Write(AddonDir+"/b.YML", namespace("b"))
	p.Write(AddonDir+"/b.YML~", "an editor's")
	p.Write(AddonDir+"/c.helm", "")
	p.Write(state.ImageDir+"/a.tar", "no archive")
	p.Write(state.ImageDir+"/b.tar", archive(t, "example.test/app:1"))
	p.want("a.yaml false", "b.YML false", "c.helm false", "a.tar false", "b.tar false")
	all := []string{"a.yaml false no matches for kind", "b.YML true", "c.helm false it is not a .yaml", "a.tar false /", "b.tar true"}
	p.want(all...)
	if !slices.Contains(p.Pinned(), "example.test/app:1") {
		t.Error(p.Pinned())
	}
	calls := len(p.Changes) + len(p.applied)
	p.Pass(time.Hour)
	if p.want(all...); len(p.Changes)+len(p.applied) != calls {
		t.Errorf("with nothing changed: %q, %q", p.Changes, p.applied)
	}

	p.Write(AddonDir+"/a.yaml", namespace("a"))
	p.Delete(AddonDir + "/c.helm")
	p.Delete(state.ImageDir)
	p.want("a.yaml false", "b.YML true")
	p.want("a.yaml true", "b.YML true")
}

func TestAFileOfCommentsIsIgnored(t *testing.T) {
	for _, controlPlane := range []bool{true, false} {
		p := newPlane(t)
		p.Record.ControlPlane = controlPlane
		p.Must(p.Record.Write(p.Machine))
		p.Write(AddonDir+"/a.yaml", "# "+namespace("later"))
		p.wantApplied()
		p.want("a.yaml true")
	}
}

func TestAFileIsReadOnceItsWriterHasClosedIt(t *testing.T) {
	p := newPlane(t)
	var writers []*os.File
	// Each is whole and valid as it stands.
	for name, text := range map[string]string{AddonDir + "/a.yaml": namespace("a"), state.ImageDir + "/a.tar": archive(t, "example.test/app:1")} {
		p.Write(name, text)
		writer, err := os.OpenFile(p.Path(name), os.O_WRONLY|os.O_APPEND, 0)
		p.Must(err)
		writers = append(writers, writer)
	}
	p.wantApplied()
	p.Pass(time.Hour)
	p.want("a.yaml false waiting for its writer", "a.tar false waiting for its writer")
	if _, err := ApplyAll(t.Context(), p.Machine, p.Record.Name); err != nil || len(p.applied) > 0 {
		t.Errorf("set-up applied %q: %v", p.applied, err)
	}
	for _, writer := range writers {
		p.Must(writer.Close())
	}
	p.wantApplied("a")
	p.want("a.yaml true", "a.tar true")
}

func TestTheLastEditWinsWhereverItWasMade(t *testing.T) {
	const file = AddonDir + "/a.yaml"
	a := newPlane(t)
	b := a.peer(t, "node2")
	for _, p := range []*plane{a, b} {
		p.Write(file, namespace("first"))
		p.wantApplied("first")
	}
	// This node's clock is a day ahead.
	a.Pass(24 * time.Hour)
	a.Write(file, namespace("second"))
	a.wantApplied("second")
	b.Pass(reviewInterval)
	b.want("true not in force, since it was edited on node1")
	b.reboot()
	b.wantApplied("second")

	b.Write(file, namespace("the-third"))
	b.wantApplied("the-third")
	a.reboot()
	a.wantApplied("the-third")

	// A text that does not decode leaves the last one in force, which set-up applies on any control plane.
	b.Write(file, "kind: [")
	b.wantApplied()
	c := a.peer(t, "node3")
	if _, err := ApplyAll(t.Context(), c.Machine, "node3"); err != nil || !slices.Equal(c.applied, []string{"the-third"}) {
		t.Errorf("set-up applied %q: %v", c.applied, err)
	}

	b.Delete(file)
	b.wantApplied()
	a.reboot()
	a.wantApplied()
	a.want("true not in force, since it was removed on node2")
	a.Delete(file)
	a.reboot()
	a.wantApplied()
	if left := slices.DeleteFunc(a.Cluster.Paths(), func(path string) bool { return !strings.Contains(path, "hyperkube-site-") }); len(left) > 0 {
		t.Errorf("the cluster still has %q", left)
	}
}

func TestAnErrorQuotesNoSecret(t *testing.T) {
	p := newPlane(t)
	p.Installed["kubectl"] = func(machine.Command) (string, error) {
		return "", errors.New("a webhook refuses dGFuZ2VyaW5l; .stringData.pin: expected string, got &value.valueUnstructured{Value:4711}")
	}
	p.Write(AddonDir+"/a.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {word: tangerine, pin: 4711}}")
	p.wantApplied()
	p.want("a webhook refuses [secret]; .stringData.pin: expected string, got another type")
}

func TestAFileWaitsForTheAPIServer(t *testing.T) {
	p := newPlane(t)
	p.Systemctl("stop", "kube-apiserver.service")
	p.Write(AddonDir+"/a.yaml", namespace("a"))
	for range 10 {
		p.Pass(firstPause)
		p.wantApplied()
	}
	if files, _ := state.SiteFiles.Read(p.Machine); files[0].Problem != "" || files[0].Note != "waiting for the API server" {
		t.Errorf("%+v", files)
	}
	p.Systemctl("start", "kube-apiserver.service")
	p.Pass(firstPause)
	p.wantApplied("a")
}

func TestNoEmptyFolderStandsInForOneThatHadFiles(t *testing.T) {
	p := newPlane(t)
	if dirs := MissingFolders(t.Context(), p.Machine, p.Record); !slices.Equal(dirs, []string{state.ImageDir, AddonDir}) {
		t.Errorf("on a new node: %q", dirs)
	}
	p.Write(AddonDir+"/a.yaml", namespace("a"))
	p.wantApplied("a")
	p.Delete(AddonDir)
	if dirs := MissingFolders(t.Context(), p.Machine, p.Record); slices.Contains(dirs, AddonDir) {
		t.Errorf("without its disk: %q", dirs)
	}
}

func TestAWaitEndsWhenAFolderOrAFileAppears(t *testing.T) {
	p := newPlane(t)
	folders := WatchFolders(p.Machine, AddonDir)
	defer folders.Close()
	start := p.Clock.Now()
	for _, file := range []string{"/a.yaml", "/b.yaml"} {
		p.Write(AddonDir+file, "")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		p.Must(folders.Wait(ctx, time.Hour))
		cancel()
	}
	if !p.Clock.Now().Equal(start) {
		t.Error("it polled")
	}
}
