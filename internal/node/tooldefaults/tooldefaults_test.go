package tooldefaults

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/state"
)

func TestDefaults(t *testing.T) {
	const (
		pki  = component.PKIDir + "/etcd/"
		ours = "ETCDCTL_CERT=" + pki + "healthcheck-client.crt ETCDCTL_ENDPOINTS=https://127.0.0.1:2379 ETCDCTL_KEY=" + pki + "healthcheck-client.key"
		crio = "CONTAINER_RUNTIME_ENDPOINT=unix:///run/crio/crio.sock"
	)
	stored, err := os.ReadFile("../state/testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	node := map[string]string{state.NodeFile.Path: strings.ReplaceAll(string(stored), "containerd", "crio"), pki + "healthcheck-client.key": "key"}
	with := func(name, text string) map[string]string {
		files := maps.Clone(node)
		files[name] = text
		return files
	}
	for name, test := range map[string]struct {
		tool           func(Call) map[string]string
		files          map[string]string
		args, variable string
		want           string
	}{
		"crictl":                  {Crictl, node, "ps", "", crio},
		"crictl off a node":       {Crictl, nil, "ps", "", ""},
		"crictl with a variable":  {Crictl, node, "ps", "CONTAINER_RUNTIME_ENDPOINT", ""},
		"crictl with --config":    {Crictl, node, "--config=mine ps", "", ""},
		"crictl with its file":    {Crictl, with("/etc/crictl.yaml", "runtime-endpoint: unix:///x\n"), "ps", "", ""},
		"crictl, its file silent": {Crictl, with("/etc/crictl.yaml", "runtime-endpoint: \"\"\ndebug: true\n"), "ps", "", crio},
		"etcdctl":                 {Etcdctl, node, "member list", "", "ETCDCTL_CACERT=" + pki + "ca.crt " + ours},
		"etcdctl with --cacert":   {Etcdctl, node, "--cacert mine member list", "", ours},
		"etcdctl elsewhere":       {Etcdctl, node, "--endpoints=other:2379 member list", "", ""},
		"etcdctl with a variable": {Etcdctl, node, "member list", "ETCDCTL_ENDPOINTS", ""},
		"etcdctl on a worker":     {Etcdctl, nil, "member list", "", ""},
		"etcdctl, outside etcd": {
			Etcdctl, with(component.KubeEnvFile, "KUBERNETES_MASTER: true\nETCD_SERVERS: https://a:2379,https://b:2379\nETCD_CA_FILE: /ca\n"),
			"member list", "", "ETCDCTL_CACERT=/ca ETCDCTL_ENDPOINTS=https://a:2379,https://b:2379",
		},
	} {
		call := Call{Root: t.TempDir(), Args: strings.Fields(test.args), Getenv: func(name string) string {
			return map[string]string{test.variable: "set"}[name]
		}}
		for file, text := range test.files {
			file = filepath.Join(call.Root, file)
			if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		var got []string
		for variable, value := range test.tool(call) {
			got = append(got, variable+"="+value)
		}
		if slices.Sort(got); strings.Join(got, " ") != test.want {
			t.Errorf("%s: got %v, want %s", name, got, test.want)
		}
	}
}
