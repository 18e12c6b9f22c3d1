package setup

import (
	"os"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const auditFile = "/etc/kubernetes/audit.yaml"

// runWith sets the node up with a release that has this audit policy, or none.
func (n *testNode) runWith(policy, env string) {
	n.T.Helper()
	release := treetest.Release(fakenode.Version)
	if policy != "" {
		release.Product = &releaseinfo.Product{Name: "shop", Version: "2.1+b"}
		release.NodeFiles = []releaseinfo.NodeFile{{Path: auditFile, Content: []byte(policy)}}
		release.KubeEnv = map[string]string{"KUBE_APISERVER_ARGS": "--audit-policy-file=" + auditFile}
	}
	n.Unpack(release)
	_, err := n.try(master + "KUBE_MODE: units\n" + env)
	n.check(err)
}

func (n *testNode) labels() map[string]string {
	node, err := state.Read(n.Machine)
	n.check(err)
	found, _ := observeNode(n.T.Context(), n.Machine, &want{Node: node})
	return found.Labels
}

func TestAReleasesFileFollowsTheRelease(t *testing.T) {
	n := newNode(t)
	wantFile := func(step, text string) {
		t.Helper()
		if got := n.Text(auditFile); got != text {
			t.Errorf("%s: the file has %q, want %q", step, got, text)
		}
	}
	restarted := func() bool {
		return slices.ContainsFunc(n.did, func(change string) bool {
			return strings.Contains(change, "start kube-apiserver")
		})
	}
	n.runWith("one", "")
	wantFile("at first", "one")
	if sample, err := os.ReadFile("testdata/format1-files.json"); n.Text(state.ReleaseFilesFile.Path) != string(sample) {
		t.Errorf("the record is not in format 1: %s, %v", n.Text(state.ReleaseFilesFile.Path), err)
	}
	owned, err := state.ReadOwned(n.Machine)
	if info, _ := os.Stat(n.Path(auditFile)); err != nil || info.Mode() != 0o600 || !slices.Contains(owned.Files, auditFile) {
		t.Errorf("its mode is %v, and set-up owns %v, %v", info.Mode(), owned.Files, err)
	}
	labels := n.labels()
	if labels[productLabel] != "shop" || labels[productVersionLabel] != "2.1_b" {
		t.Errorf("the Node has the labels %v", labels)
	}
	if n.runWith("one", ""); len(n.did) > 0 {
		t.Errorf("a second run did %q", n.did)
	}
	if n.runWith("two", ""); !restarted() || n.Exists(auditFile+".edited") {
		t.Errorf("for a new content it did %q", n.did)
	}
	n.Write(auditFile, "edited")
	n.runWith("two", "")
	if wantFile("after an edit", "two"); n.Text(auditFile+".edited") != "edited" {
		t.Error("the edit is lost")
	}
	n.runWith("", "")
	if wantFile("once it has left", ""); n.labels()[productLabel] != "" {
		t.Error("the Node still shows a product")
	}

	n.runWith("three", "")
	n.runWith("", "KUBE_APISERVER_ARGS: --audit-policy-file="+auditFile)
	wantFile("while a flag names it", "three")
	n.runWith("four", "")
	if wantFile("as the site's own", "three"); !strings.Contains(n.Said(), "is this site's own") {
		t.Errorf("it said %s", n.Said())
	}
}
