package runtimeconfig

import (
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/kubeenv"
)

func mirrorsSpec(t *testing.T, value string) Spec {
	t.Helper()
	env, err := kubeenv.Parse("kube-env", []byte("KUBE_REGISTRY_MIRRORS: '"+value+"'"))
	if err != nil {
		t.Fatal(err)
	}
	return Spec{Mirrors: env.RegistryMirrors}
}

func TestMirrorsComeAndGoWithOneRestart(t *testing.T) {
	const hub, others, mine = usualHostsDir + "/docker.io/hosts.toml", usualHostsDir + "/_default/hosts.toml", usualHostsDir + "/quay.io/hosts.toml"
	n := newNode(t, "", mine, "# mine\n")
	listens := func() bool {
		socket, err := n.Units.Show(t.Context(), mirrorSocket)
		return err == nil && socket.Enabled && socket.Running() && n.Exists(mirrorEnvFile)
	}
	n.want(mirrorsSpec(t, "Docker.io=https://a.test/, docker.io=http://b.test:5000/v2/hub *=https://c.test"), 1, "")
	want := []string{"https://a.test/v2", "http://127.0.0.1:295/http/b.test:5000/v2/hub"}
	if !cmp.Equal(tableOrder(n.Text(hub)), want) || !n.Exists(others) || !strings.Contains(n.Text(defaultConfig), usualHostsDir) {
		t.Errorf("%s\n%s", n.Text(hub), n.Text(defaultConfig))
	}
	if !listens() || !strings.Contains(n.Text(mirrorEnvFile), `="http://b.test:5000/v2/hub https://c.test/v2"`) {
		t.Errorf("the proxy does not listen, or has %q", n.Text(mirrorEnvFile))
	}
	n.want(mirrorsSpec(t, "quay.io=https://a.test"), 0, mine+" is not hyperkube's")
	if n.want(mirrorsSpec(t, "docker.io=https://a.test"), 0, ""); n.Exists(path.Dir(others)) || listens() {
		t.Error("a mirror's folder or the proxy outlives its entry")
	}
	n.want(mirrorsSpec(t, "docker.io=http://a.test"), 0, "")
	if err := n.Apply(t.Context(), Teardown(t.Context(), n.Machine)...); err != nil || n.Exists(hub) || !n.Exists(mine) || len(n.Glob(dropInDir+"hyperkube-*")) > 0 {
		t.Errorf("after a reset: %q, %q, %v", n.Glob(usualHostsDir+"/*/*"), n.Glob(dropInDir+"*"), err)
	}

	for _, bad := range []string{"docker.io", "../x=https://a.test", "docker.io/library=https://a.test", "docker.io=a.test", "docker.io=https://me:hunter2@a.test"} {
		if _, err := kubeenv.Parse("kube-env", []byte("KUBE_REGISTRY_MIRRORS: "+bad)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", bad, err)
		} else if strings.Contains(bad, "@") && !strings.Contains(err.Error(), "whose server is that registry") {
			t.Errorf("the secret's name is not told: %v", err)
		}
	}
}

func TestContainerdIsToldOnlyOfMirrorsThatMayHaveTheSecret(t *testing.T) {
	const proxy = "http://127.0.0.1:295/"
	for entry, want := range map[string]string{
		"a.test=https://m.test":          "https://m.test/v2",
		"a.test=https://m.test/proxy/":   "https://m.test/v2/proxy https://m.test/proxy/v2",
		"a.test=https://m.test/v2/proxy": "https://m.test/v2/proxy",
		"a.test=https://m.test/repo/v2":  "https://m.test/repo/v2",
		"a.test=http://127.0.0.1:5000":   "http://127.0.0.1:5000/v2",
		"a.test:80=http://A.test:80":     "http://A.test:80/v2",
		"a.test=http://a.test:5000":      proxy + "http/a.test:5000/v2",
		"a.test=HTTP://m.test":           proxy + "http/m.test/v2",
		"*=http://127.0.0.1:5000":        proxy + "http/127.0.0.1:5000/v2",
		"*=https://m.test":               proxy + "https/m.test/v2",
	} {
		n := newNode(t, "")
		n.want(mirrorsSpec(t, entry), 1, "")
		if got := strings.Join(tableOrder(n.Text(n.Glob(usualHostsDir + "/*/hosts.toml")[0])), " "); got != want {
			t.Errorf("%s gives %s, want %s", entry, got, want)
		}
	}
}

func TestMirrorsHideNothingOfTheOperators(t *testing.T) {
	n := newNode(t, "", "/mine/a.test/ca.crt", "", "/mine/a.test/me.cert", "", "/mine/a.test/me.key", "", "/mine/b.test_5000_/hosts.toml",
		"server = 'http://b.test:5000'\r\nca = ['b.pem']\r\n[header]\r\nx = 'y'\r\n"+
			"[host.'https://z.test']\r\nclient = [['z.cert', '/z.key']]\r\n[host.'https://z.test'.header]\r\n'a.b' = ['c']\r\n[host.'https://y.test']\r\nskip_verify = true\r\n")
	mirrors := mirrorsSpec(t, "a.test=https://m.test b.test:5000=https://m.test *=https://m.test").Mirrors
	for run := range 2 {
		actions, err := planMirrors(readRegistryFolders(n.Machine, "/first:/mine:/last"), mirrors)
		if err != nil || n.Apply(t.Context(), actions...) != nil || run == 1 && len(actions) > 0 {
			t.Fatalf("run %d: %v, %v", run, actions, err)
		}
	}
	yes, mirror := true, namedHost{"https://m.test/v2", hostSettings{Capabilities: []string{"pull", "resolve"}, OverridePath: true}}
	for registry, want := range map[string]hostsFile{
		"a.test": {own: hostSettings{CA: []any{"/mine/a.test/ca.crt"}, Client: []any{[]any{"/mine/a.test/me.cert", "/mine/a.test/me.key"}}}, hosts: []namedHost{mirror}},
		"b.test:5000": {server: "http://b.test:5000", own: hostSettings{CA: []any{"/mine/b.test_5000_/b.pem"}, Header: map[string]any{"x": "y"}}, hosts: []namedHost{
			mirror,
			{"https://z.test", hostSettings{Client: []any{[]any{"/mine/b.test_5000_/z.cert", "/z.key"}}, Header: map[string]any{"a.b": []any{"c"}}}},
			{"https://y.test", hostSettings{SkipVerify: &yes}},
		}},
	} {
		got, err := parseHostsFile("/first/"+registry, n.Text("/first/"+registry+"/hosts.toml"))
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(hostsFile{}, namedHost{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", registry, err, diff)
		}
	}
	if got := n.Glob("/*/_default"); !cmp.Equal(got, []string{"/last/_default"}) {
		t.Errorf("the mirror for every registry is in %q", got)
	}
}

func TestANewCARestartsTheRuntime(t *testing.T) {
	const bundle = "/etc/pki/tls/certs/ca-bundle.crt"
	n := newNode(t, "", bundle, "")
	date := func(name string, age time.Duration) {
		if err := os.Chtimes(n.Path(name), time.Time{}, n.Clock.Now().Add(-age)); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.MkdirAll(n.Path("/etc/ssl/certs"), 0o755); err != nil {
		t.Fatal(err)
	}
	// A new folder with nothing in it is no change.
	date("/etc/ssl/certs", time.Hour)
	date(path.Dir(bundle), 3*time.Hour)
	date(n.runtime.Endpoint.Socket(), 2*time.Hour)
	for age, want := range map[time.Duration]bool{3 * time.Hour: false, time.Hour: true, -time.Hour: false} {
		date(bundle, age)
		seen, err := Observe(t.Context(), n.Machine, n.runtime)
		if err != nil {
			t.Fatal(err)
		}
		if plan, err := Plan(seen, Spec{}); err != nil || Restarts(plan) != want {
			t.Errorf("with CAs that are %s old: %v, %v", age, plan, err)
		}
	}
}

func FuzzHostsFile(f *testing.F) {
	f.Add("server = 'a'\nca = 'b'\n[host.'c']\nclient = [['d', '']]\n[host.'c'.header]\ne = 'f'\n")
	f.Fuzz(func(t *testing.T, text string) {
		if file, err := parseHostsFile("/dir", text); err == nil {
			if written, err := file.text(); err == nil && !strings.HasPrefix(written, hostsHeader) {
				t.Errorf("it is not known as ours: %q", written)
			}
		}
	})
}
