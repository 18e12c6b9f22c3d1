package access

import (
	"os"
	"testing"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/formattest"
)

func TestFormat1IsReadWholeAndGoesWithItsCA(t *testing.T) {
	frozen, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	api := fakeapi.For(t, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{
		Name: "hyperkube:kubeconfig:abcdefgh23", Labels: map[string]string{"hyperkube/kubeconfig": "abcdefgh23"},
		Annotations: map[string]string{"hyperkube/kubeconfig": string(frozen)},
	}})
	admin := api.Client()
	grants, err := List(t.Context(), admin)
	if err != nil || len(grants) != 1 {
		t.Fatal(grants, err)
	}
	formattest.ReadWhole(t, frozen, grants[0])

	later := New("", nil, time.Now(), []byte("the new CA"))
	if err := later.Store(t.Context(), admin); err != nil {
		t.Fatal(err)
	}
	err = KeepOnly(t.Context(), admin, later.CA)
	if grants, _ = List(t.Context(), admin); err != nil || len(grants) != 1 || grants[0].ID != later.ID {
		t.Error(grants, err)
	}
}

func TestAUserWithNoGroupMayActAsNone(t *testing.T) {
	if rules := New("ada", nil, time.Now(), nil).role().Rules; len(rules) != 1 || len(rules[0].ResourceNames) != 1 {
		t.Errorf("%+v", rules)
	}
}
