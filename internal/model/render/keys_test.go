package render

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/envvalue"
	"hyperpack/internal/model/kubeenv"
)

// This row is all that the product knows of the key.
var examplePort = builtin.NewKey("KUBE_EXAMPLE_PORT", 80, envvalue.Port)

func TestAClusterWideKeyTakesOneRow(t *testing.T) {
	parse := func(text string) *kubeenv.Env {
		env, err := kubeenv.Parse("kube-env", []byte(text))
		if err != nil || len(env.Warnings) > 0 {
			t.Fatal(text, err, env)
		}
		return env
	}
	var cluster *builtin.Settings
	// expect sets a node up, and passes its settings through the cluster's ConfigMap.
	expect := func(port int, warning, text string, member *Member) {
		t.Helper()
		host := testHost
		host.Cluster, host.Member = cluster, member
		plan, err := Node(testRelease(), parse(text), host)
		if err != nil {
			t.Fatal(err)
		}
		objects := builtin.SettingsObjects(plan.Cluster)
		if cluster, err = builtin.ReadSettings(objects[len(objects)-1].Body.(*corev1.ConfigMap)); err != nil {
			t.Fatal(err)
		}
		said := strings.Join(plan.Warnings, "\n")
		if got := examplePort.In(*cluster); got != port || !strings.Contains(said, warning) || warning == "" && said != "" {
			t.Errorf("%q gives %d, not %d, and warns %q", text, got, port, said)
		}
	}
	expect(80, "", controlPlane, nil)
	untouched := *cluster
	expect(81, "", controlPlane+"kube_example_port: '081'", nil)
	expect(81, "", controlPlane, nil)
	expect(81, "KUBE_EXAMPLE_PORT is cluster-wide", worker+"KUBE_EXAMPLE_PORT: 82", nil)
	expect(81, "`KUBE_EXAMPLE_PORT: 81` from another control plane", controlPlane+"KUBE_EXAMPLE_PORT: 82", &Member{})
	expect(82, "", controlPlane+"KUBE_EXAMPLE_PORT: 82", &Member{Edited: true})
	expect(80, "", controlPlane+"KUBE_EXAMPLE_PORT: 80", nil)
	if !reflect.DeepEqual(*cluster, untouched) {
		t.Errorf("a key at its default is stored: %+v", cluster)
	}

	if ClusterKeys(parse(controlPlane+"KUBE_EXAMPLE_PORT: 82")) == ClusterKeys(parse(controlPlane)) {
		t.Error("a control plane among several would not notice the edit")
	}
	if _, err := kubeenv.Parse("kube-env", []byte("\nKUBE_EXAMPLE_PORT: 0")); err == nil ||
		!strings.Contains(err.Error(), "line 2: KUBE_EXAMPLE_PORT") {
		t.Errorf("a wrong value gives %v", err)
	}
	cluster.Values = builtin.Values{"KUBE_OF_A_LATER_RELEASE": "kept"}
	if expect(83, "", controlPlane+"KUBE_EXAMPLE_PORT: 83", nil); cluster.Values["KUBE_OF_A_LATER_RELEASE"] != "kept" {
		t.Errorf("a later release's key is lost: %v", cluster.Values)
	}
}
