package node

import (
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/runningnode"
)

func TestABadCredentialShowsAtLoginOnlyOnANodeThatWaits(t *testing.T) {
	n := runningnode.New(t, "KUBE_MODE: units")
	n.Write("/run/credentials/unit/"+installtree.KubeEnvCredential, "KUBERNETES_MASTER: perhaps\n")
	refused := func(dir, want string) (atLogin bool) {
		t.Helper()
		t.Setenv("CREDENTIALS_DIRECTORY", dir)
		var output strings.Builder
		ctx := cmdutil.WithMachine(t.Context(), n.Machine)
		status := run(ctx, []string{installtree.CredentialCommand}, strings.NewReader(""), &output, &output)
		if status != 1 || !strings.Contains(output.String(), want) {
			t.Errorf("status %d, want 1 and %q:\n%s", status, want, &output)
		}
		return strings.Contains(n.Text(state.MotdFile), want)
	}
	refused("", "systemd 254")
	if refused("/run/credentials/unit", "line 1") {
		t.Error("a node that has its kube-env is said to have failed")
	}
	n.Delete(component.KubeEnvFile)
	if !refused("/run/credentials/unit", "line 1") {
		t.Errorf("the login message is %q", n.Text(state.MotdFile))
	}
}
