package builtin

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"hyperpack/internal/testkit/formattest"
)

func stored(text string) (*Settings, error) {
	return ReadSettings(&corev1.ConfigMap{Data: map[string]string{settingsKey: text}})
}

func frozen(t *testing.T) ([]byte, Settings) {
	text, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	s, err := stored(string(text))
	if err != nil {
		t.Fatal(err)
	}
	return text, *s
}

func TestFormat1IsReadWhole(t *testing.T) {
	text, s := frozen(t)
	formattest.ReadWhole(t, text, storedSettings{1, s})
	for damaged, want := range map[string]string{"": "end of JSON", `{"format": 2}`: "has format 2", `{"format": 1}`: "lacks the cluster's ranges"} {
		if _, err := stored(damaged); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: %v", damaged, err)
		}
	}
}

func TestEachWorkloadHasItsOwnIdentityAndNoneReadsSecrets(t *testing.T) {
	_, s := frozen(t)
	var accounts, asRoot []string
	for _, object := range Objects(s) {
		var pod corev1.PodSpec
		switch body := object.Body.(type) {
		case *rbacv1.Role, *rbacv1.ClusterRole:
			if rules, _ := json.Marshal(body); strings.Contains(string(rules), `"*"`) || strings.Contains(string(rules), `"secrets"`) {
				t.Errorf("%s: %s", object.Path, rules)
			}
			continue
		case *appsv1.DaemonSet:
			pod = body.Spec.Template.Spec
		case *appsv1.Deployment:
			pod = body.Spec.Template.Spec
		default:
			continue
		}
		accounts = append(accounts, pod.ServiceAccountName)
		if *pod.SecurityContext.RunAsUser == 0 {
			asRoot = append(asRoot, pod.ServiceAccountName)
		}
	}
	if want := []string{DNSName, AgentName, StorageName, MetricsName}; !slices.Equal(accounts, want) || !slices.Equal(asRoot, want[1:2]) {
		t.Errorf("the accounts are %q, of which these run as root: %q", accounts, asRoot)
	}
}
