package kubeenv

import (
	"fmt"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
)

func TestANodesKubeEnvWinsOverTheDefaults(t *testing.T) {
	defaults, err := NewDefaults(map[string]string{
		"kube_mode": "units", "PORTAL_NET": "10.50.0.0/16", "EXTRA_SANS": `["a.test","b.test"]`, "KUBELET_ARGS": "--max-pods=50 --v=2",
	})
	if err != nil {
		t.Fatal(err)
	}
	const first = "KUBERNETES_MASTER: true\n"
	for text, want := range map[string]string{
		first: "units [10.50.0.0/16] [a.test b.test] 50 2",
		first + "kube_mode: pods\nPORTAL_NET: 10.60.0.0/16\nKUBELET_ARGS: --v=4\n": "pods [10.60.0.0/16] [a.test b.test] 50 4",
		"KUBERNETES_MASTER=true\r\nEXTRA_SANS=\r\nKUBELET_ARGS=\r\n":               "units [10.50.0.0/16] []  ",
		// These take the range from their cluster.
		"KUBERNETES_MASTER_NAME: api.test\n":                 "units [] [a.test b.test] 50 2",
		first + "KUBE_JOIN_TOKEN: abcdef.0123456789abcdef\n": "units [] [a.test b.test] 50 2",
	} {
		env, err := defaults.Parse("kube-env", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		pods, _ := env.Args[component.Kubelet].Lookup("max-pods")
		level, _ := env.Args[component.Kubelet].Lookup("v")
		if got := fmt.Sprintf("%s %v %v %s %s", env.Mode, env.ServiceRanges, env.ExtraSANs, pods, level); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestDefaultsAreChecked(t *testing.T) {
	for want, given := range map[string]map[string]string{
		"KUBE_MODE":         {"KUBE_MOD": "units"},
		"unknown value":     {"KUBE_MODE": "unit"},
		"from node to node": {"NODE_IP": "192.0.2.1"},
		"given twice":       {"PORTAL_NET": "10.0.0.0/16", "SERVICE_CLUSTER_IP_RANGE": "10.0.0.0/16"},
		"nested":            {"EXTRA_SANS": `{"a":"b"}`},
	} {
		if _, err := NewDefaults(given); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%v: got %v, want %q", given, err, want)
		}
	}
}
