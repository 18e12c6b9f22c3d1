package manifest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/testkit/flagtest"
)

func server(t *testing.T, name string, words ...string) Server {
	t.Helper()
	c, _ := component.Find(name)
	flags, err := flaglist.Parse(words)
	if err != nil {
		t.Fatal(err)
	}
	return Server{Component: c, Image: "image", Flags: flags}
}

func mountsOf(t *testing.T, s Server) []string {
	t.Helper()
	var mounts, names []string
	pod := s.Pod()
	for i, m := range pod.Spec.Containers[0].VolumeMounts {
		if slices.Contains(names, m.Name) || len(validation.IsDNS1123Label(m.Name)) > 0 {
			t.Errorf("the volume name %q is bad or taken", m.Name)
		}
		names = append(names, m.Name)
		mounts = append(mounts, fmt.Sprint(m.MountPath, " ", *pod.Spec.Volumes[i].HostPath.Type, " ", map[bool]string{true: "ro", false: "rw"}[m.ReadOnly]))
	}
	return mounts
}

func TestFlagsBringTheirFiles(t *testing.T) {
	got := mountsOf(t, server(t, component.APIServer,
		"--client-ca-file=/etc/kubernetes/pki/ca.crt", "--audit-policy-file", "/etc/audit/policy.yaml", "--audit-log-path=/var/log/audit/api.log",
		"--etcd-cafile=/srv/a/ca", "--oidc-ca-file=/srv/b/ca", "--tls-sni-cert-key=/srv/é,/srv/k:a.test", "--etcd-prefix=/registry", "--token-auth-file=relative"))
	want := []string{
		"/etc/audit/policy.yaml File ro", "/etc/kubernetes/pki Directory ro", "/srv/a/ca File ro", "/srv/b/ca File ro",
		"/srv/k File ro", "/srv/é File ro", "/var/log/audit DirectoryOrCreate rw",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestLogFile(t *testing.T) {
	for file, mount := range map[string]string{"/var/log/s.log": "/var/log/s.log FileOrCreate rw", "/var/log/k/s.log": "/var/log/k DirectoryOrCreate rw"} {
		s := server(t, component.Scheduler, "--v=2")
		s.LogFile = file
		want := []string{"/go-runner", "--log-file=" + file, "--also-stdout=true", "/usr/local/bin/kube-scheduler", "--v=2", mount}
		if diff := cmp.Diff(want, append(s.Pod().Spec.Containers[0].Command, mountsOf(t, s)...)); diff != "" || CheckLogFile(file) != nil {
			t.Errorf("%v (-want +got):\n%s", CheckLogFile(file), diff)
		}
	}
	for _, file := range []string{"s.log", "/var/log", "/var/log/", "/var/log/../../etc/passwd", "/var/logs/s", "/var/log/a\nb"} {
		if CheckLogFile(file) == nil {
			t.Errorf("%q was accepted", file)
		}
	}
}

func TestProbesFollowFlags(t *testing.T) {
	probe := func(words ...string) *corev1.Probe {
		return server(t, component.APIServer, words...).Pod().Spec.Containers[0].LivenessProbe
	}
	if get := probe("--secure-port=443").HTTPGet; get.Port.IntValue() != 443 || get.Scheme != corev1.URISchemeHTTPS {
		t.Errorf("got %v", get)
	}
	if got := probe("--anonymous-auth=False"); got.HTTPGet != nil || got.TCPSocket.Port.IntValue() != 6443 {
		t.Errorf("without anonymous requests, got %v", got)
	}
	if got := probe("--secure-port=0"); got != nil {
		t.Errorf("without a port, got %v", got)
	}
}

func TestAnyArgumentSurvivesYAML(t *testing.T) {
	var words []string
	for _, value := range append(flagtest.Awkward(), flagtest.Random(rand.New(rand.NewPCG(7, 8)), 400)...) {
		if words = append(words, "--a="+value); !flaglist.IsFlag(value) {
			words = append(words, "--b", value)
		}
	}
	data, err := server(t, component.Scheduler, words...).Encode()
	if err != nil {
		t.Fatal(err)
	}
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(data, &pod); err != nil {
		t.Fatal(err)
	}
	for i, word := range pod.Spec.Containers[0].Command[1:] {
		if want := strings.ReplaceAll(words[i], "$", "$$"); word != want {
			t.Errorf("got %q, want %q", word, want)
		}
	}
}

const logger = "apiVersion: v1\nkind: Pod\nmetadata: {name: logger}\nspec:\n  containers: [{name: a, image: b}]\n"

func TestParseAddon(t *testing.T) {
	text := "---\n# nothing\n---\n" + logger + `---
{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "settings"}}]}
`
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		addon, err := ParseAddon("logging", saved)
		if err != nil || len(addon.Pods) != 1 || addon.Pods[0].Name != "logger" || len(addon.Applied) != 1 || addon.Applied[0].Name != "settings" {
			t.Errorf("got %+v, %v", addon, err)
		}
	}
	for _, test := range []struct{ name, text, want string }{
		{"../x", logger, "its name becomes a file's"},
		{"a", "# empty", "no Kubernetes object"},
		{"a", logger + "---\nkind: Pod", "document 2: this is not a Kubernetes object"},
		{"a", logger + "kind: Pod", `"kind" already set`},
		{"a", logger + "---\n" + logger, "two Pods"},
		{"a", logger + "  hostnetwork: true", `unknown field "spec.hostnetwork"`},
		{"a", logger + "  serviceAccountName: x", "uses a ServiceAccount"},
		{"a", logger + "  volumes: [{name: v, configMap: {name: c}}]", "uses a ConfigMap"},
		{"a", strings.Replace(logger, "logger", "../x", 1), "its name must be"},
		{"a", strings.Repeat("#", MaxAddonSize+1), "larger than 4 MiB"},
	} {
		if _, err := ParseAddon(test.name, test.text); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got error %v, want %q", err, test.want)
		}
	}
}

func FuzzObjectsSurviveRewriting(f *testing.F) {
	f.Add(logger)
	f.Fuzz(func(t *testing.T, text string) {
		objects, _ := Objects(text)
		for _, object := range objects {
			data, err := object.YAML()
			if err != nil || strings.HasSuffix(object.Kind, "List") {
				continue
			}
			if again, err := Objects(string(data)); err != nil || len(again) != 1 || again[0].Name != object.Name {
				t.Errorf("%s became %v, error %v", object.JSON, again, err)
			}
		}
	})
}
