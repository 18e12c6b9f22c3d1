package kubeadm

import (
	"net/netip"
	"strings"
	"testing"

	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/testkit/treetest"
)

func configFor(t *testing.T, release *releaseinfo.Release, text string) Config {
	env, err := kubeenv.Parse("kube-env", []byte("KUBE_MODE: kubeadm\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := render.Node(release, env, render.Host{Name: "One", IP: netip.MustParseAddr("192.0.2.1")})
	if err != nil {
		t.Fatal(err)
	}
	return Config{Release: release, Plan: plan}
}

func wantParts(t *testing.T, data []byte, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err != nil || !strings.Contains(string(data), part) {
			t.Fatalf("%v; want %q in:\n%s", err, part, data)
		}
	}
}

func TestForInitCarriesTheReleaseAndTheKubeEnv(t *testing.T) {
	release := treetest.Release("v1.37.2+acme.1")
	release.Args = map[string][]string{"kube-scheduler": {"--v=1", "--profiling"}}
	data, warnings, err := configFor(t, release, `KUBERNETES_MASTER: true
EXTRA_SANS: api.example.test
ETCD_SERVERS: https://192.0.2.9:2379
KUBE_SCHEDULER_ARGS: --v=3
KUBE_PROXY_ARGS: --conntrack-max-per-core=0 --masquerade-all
`).ForInit()
	wantParts(t, data, err, "kubernetesVersion: v1.37.2+acme.1\n", "imageRepository: registry.test\n", "dns:\n  disabled: true\n", "taints: []\n",
		"name: one\n", "- api.example.test\n", "- 10.96.0.1\n", "- https://192.0.2.9:2379\n", "maxPerCore: 0\n",
		"- name: profiling\n    value: \"true\"\n  - name: v\n    value: \"3\"\n")
	if len(warnings) != 1 || !strings.Contains(warnings[0], "--masquerade-all") {
		t.Errorf("warnings: %q", warnings)
	}
}

func TestForJoinPinsTheCA(t *testing.T) {
	data, err := configFor(t, treetest.Release("v1.37.2"), "KUBERNETES_MASTER_NAME: api.example.test\n").ForJoin("id.secret", "abc")
	wantParts(t, data, err, "apiServerEndpoint: api.example.test:6443\n", "- sha256:abc\n", "token: id.secret\n")
	if strings.Contains(string(data), "controlPlane") {
		t.Error("a worker would join as a control-plane node")
	}
}
