package restore

import (
	"context"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/testkit/fakenode"
)

// rotateUntil does what the monitor and the reconciler would.
func (n node) rotateUntil(stage rotation.Stage) {
	n.T.Helper()
	ctx, admin := n.T.Context(), n.Cluster.API.Client()
	leader := rotation.ControlPlane{
		Name:         "node1",
		Members:      func(context.Context, *machine.Machine) ([]string, error) { return nil, nil },
		StoredSecret: func(context.Context, *machine.Machine, string, string) ([]byte, error) { return nil, nil },
		AtEnd:        func(context.Context, *machine.Machine) error { return nil },
	}
	for range 10 {
		r, err := rotation.Read(ctx, admin)
		if n.must(err); r.Stage == stage {
			return
		}
		n.must(leader.Step(ctx, n.Machine, admin, r))
		own, err := admin.Node(ctx, "node1")
		n.must(err)
		n.must(rotation.TakeTurn(ctx, n.Machine, admin, own, true))
		n.must(n.configure())
	}
	n.T.Fatalf("it does not reach the stage %s", stage)
}

func TestARotationGoesOnFromABackup(t *testing.T) {
	t.Parallel()
	for _, stage := range []rotation.Stage{rotation.Sign, rotation.Renew} {
		old := original(t, "")
		first := old.keys()
		r, err := rotation.Start(t.Context(), old.Machine, old.Cluster.API.Client(), rotation.Targets, nil)
		old.must(err)
		old.Cluster.API.Put(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"}, Data: map[string]string{"ca.crt": r.CAs["ca"]},
		})
		old.rotateUntil(stage)
		_, err = backup.Write(t.Context(), old.Machine, file)
		old.must(err)

		n := spare(t, fakenode.Version, old.Text(file))
		// The fake's snapshot holds no objects.
		for _, path := range old.Cluster.API.Paths() {
			var object map[string]any
			old.Cluster.API.GetAt(path, &object)
			n.Cluster.API.PutAt(path, object)
		}
		_, err = n.restore(Request{})
		n.must(err)
		n.must(n.configure())
		n.rotateUntil(rotation.Finished)
		for name, text := range n.keys() {
			if strings.Contains(text, first[name]) {
				t.Errorf("from the stage %s: %s still has the old key", stage, name)
			}
		}
		if n.Text(component.CAFile) != r.CAs["ca"] {
			t.Errorf("from the stage %s: the CA is not the new one", stage)
		}
	}
}
