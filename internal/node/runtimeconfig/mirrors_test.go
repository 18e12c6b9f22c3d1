package runtimeconfig

import (
	"strings"
	"testing"

	"hyperpack/internal/model/kubeenv"
)

func TestMirrorsComeAndGoWithOneRestart(t *testing.T) {
	const hub, others, mine = usualHostsDir + "/docker.io/hosts.toml", usualHostsDir + "/_default/hosts.toml", usualHostsDir + "/quay.io/hosts.toml"
	wish := func(value string) Wish {
		env, err := kubeenv.Parse("kube-env", []byte("KUBE_REGISTRY_MIRRORS: "+value))
		if err != nil {
			t.Fatal(err)
		}
		return Wish{Mirrors: env.RegistryMirrors}
	}
	n := newNode(t, "", mine, "# mine\n")
	n.want(wish("Docker.io=https://a.test/, docker.io=http://b.test:5000/v2/hub *=https://c.test"), 1, "")
	want := "[host.\"https://a.test\"]\n  capabilities = [\"pull\", \"resolve\"]\n\n" +
		"[host.\"http://b.test:5000/v2/hub\"]\n  capabilities = [\"pull\", \"resolve\"]\n  override_path = true\n"
	if !strings.HasSuffix(n.Text(hub), want) || !n.Exists(others) || !strings.Contains(n.Text(defaultConfig), usualHostsDir) {
		t.Errorf("%s\n%s", n.Text(hub), n.Text(defaultConfig))
	}
	n.want(wish("quay.io=https://a.test"), 0, mine+" is not hyperkube's")
	if n.want(wish("docker.io=https://a.test"), 0, ""); n.Exists(others) {
		t.Error("a mirror outlives its entry")
	}
	if err := n.Apply(t.Context(), Teardown(t.Context(), n.Machine)...); err != nil || n.Exists(hub) || !n.Exists(mine) {
		t.Errorf("after a reset: %q, %v", n.Glob(usualHostsDir+"/*/*"), err)
	}

	for _, bad := range []string{"docker.io", "../x=https://a.test", "docker.io/library=https://a.test", "docker.io=a.test", "docker.io=https://me:hunter2@a.test"} {
		if _, err := kubeenv.Parse("kube-env", []byte("KUBE_REGISTRY_MIRRORS: "+bad)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", bad, err)
		}
	}
}
