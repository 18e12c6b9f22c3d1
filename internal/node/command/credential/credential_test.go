package credential_test

import (
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/command/credential"
	"hyperpack/internal/testkit/fakenode"
)

const (
	dir    = "/run/credentials/unit"
	env    = component.KubeEnvFile
	master = "KUBERNETES_MASTER: true\n"
	secret = "0123456789abcdef"
	worker = "\ufeffKUBERNETES_MASTER_NAME=api\r\nKUBE_JOIN_TOKEN=abcdef." + secret + ".00\r\n"
)

func offer(t *testing.T, n *fakenode.Node, text string) error {
	n.Write(dir+"/"+installtree.KubeEnvCredential, text)
	return credential.Take(t.Context(), n.Machine, dir)
}

func take(t *testing.T, n *fakenode.Node, text string) {
	t.Helper()
	if err := offer(t, n, text); err != nil {
		t.Fatal(err)
	}
}

func wantTexts(t *testing.T, n *fakenode.Node, current, old string) {
	t.Helper()
	if diff := cmp.Diff([]string{current, old}, []string{n.Text(env), n.Text(env + ".old")}); diff != "" {
		t.Errorf("the kube-env and the old one (-want +got):\n%s", diff)
	}
}

func TestACredentialIsTakenOnce(t *testing.T) {
	n := fakenode.New(t)
	take(t, n, master)
	wantTexts(t, n, master, "")

	const edited = master + "KUBELET_ARGS: --v=4\n"
	n.Write(env, edited)
	take(t, n, master)
	wantTexts(t, n, edited, "")

	take(t, n, worker)
	wantTexts(t, n, worker, edited)
	for _, path := range n.Glob(env + "*") {
		if info, err := os.Stat(n.Path(path)); err != nil || info.Mode() != 0o600 {
			t.Errorf("%s is open to others: %v", path, err)
		}
	}
	if notes := strings.Join(n.Notes, "\n"); strings.Contains(notes, secret) {
		t.Errorf("the log has the token:\n%s", notes)
	}

	// As a reset does.
	n.Delete(env)
	take(t, n, worker)
	wantTexts(t, n, "", edited)
}

func TestARunThatWasCutShortIsCompleted(t *testing.T) {
	n := fakenode.New(t)
	n.Write(env, master)
	take(t, n, worker)
	whole := n.Files()
	n.Delete(credential.TakenFile)
	take(t, n, worker)
	if diff := cmp.Diff(whole, n.Files()); diff != "" {
		t.Errorf("(-a whole run +one that lacked its last step, and another):\n%s", diff)
	}
}

func TestABadCredentialChangesNothing(t *testing.T) {
	for text, want := range map[string]string{
		"":                                     "neither KUBERNETES_MASTER",
		"S1VCRVJORVRFU19NQVNURVI6IHRydWUKIw==": "neither KUBERNETES_MASTER",
		master + master:                        "line 2",
		"KUBERNETES_MASTER: perhaps\n":         "line 1",
		"\xff\x00\x01":                         "not UTF-8",
		master + strings.Repeat("#", kubeenv.MaxSize): "larger than",
	} {
		n := fakenode.New(t)
		take(t, n, worker)
		before := n.Files()
		err := offer(t, n, text)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), installtree.KubeEnvCredential) {
			t.Errorf("%.40q gave %v, want %q", text, err, want)
		}
		if diff := cmp.Diff(before, n.Files()); diff != "" {
			t.Errorf("%.40q changed:\n%s", text, diff)
		}
	}
}

func TestACredentialThatSystemdKeptBackIsAnError(t *testing.T) {
	err := credential.Take(t.Context(), fakenode.New(t).Machine, dir)
	if err == nil || !strings.Contains(err.Error(), "did not pass") {
		t.Errorf("got %v", err)
	}
}
