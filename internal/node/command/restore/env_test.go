package restore

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"

	"hyperpack/internal/model/kubeenv"
)

func TestAKubeEnvIsMadeToFitTheMachine(t *testing.T) {
	here := netip.MustParseAddr("192.0.2.50")
	v := move{
		name: "one", hostName: "one", ip: here, own: []netip.Addr{here}, apiServer: "api.example.test",
		former: []netip.Addr{netip.MustParseAddr("192.0.2.11"), here},
	}
	const token = "KUBE_JOIN_TOKEN: abcdef.0123456789abcdef\n"
	for text, want := range map[string]string{
		"NODE_IP: 192.0.2.50\r\nKUBERNETES_MASTER_NAME: 192.0.2.50\r\n": "",
		"KUBERNETES_MASTER_NAME: 192.0.2.200 # a balancer\n":            "",
		"# mine\nNODE_IP: 192.0.2.11 # old; gone\nKUBE_MODE: units":     "# mine\nKUBE_MODE: units\n",
		"\ufeffexport node_ip='192.0.2.11'\r\nKUBE_MODE=units\r\n":      "KUBE_MODE=units\n",
		"KUBE_MODE: pods\nKUBERNETES_MASTER_IP: 192.0.2.11\n":           "KUBE_MODE: pods\n",
		"KUBE_MODE=pods\nKUBERNETES_MASTER_NAME=192.0.2.11:443\n":       "KUBE_MODE=pods\nKUBERNETES_MASTER_NAME=\"192.0.2.50:443\"\n",
		token + "KUBERNETES_MASTER_NAME: api.example.test\n":            "KUBERNETES_MASTER_NAME: api.example.test\n",
		token + "KUBERNETES_MASTER_NAME: first\nKUBE_MODE: pods\n":      "KUBE_MODE: pods\n",
	} {
		got, edits, err := v.adapt("kube-env", []byte(text))
		if want == "" && len(edits) == 0 {
			want = text
		}
		if err != nil || string(got) != want {
			t.Errorf("%q became %q, %v; want %q", text, got, err, want)
		}
	}

	v.hostName = "two"
	for text, added := range map[string]string{"KUBE_MODE: pods\n": "HOSTNAME_OVERRIDE: \"one\"\n", "KUBE_MODE=pods\n": "HOSTNAME_OVERRIDE=\"one\"\n"} {
		if got, _, err := v.adapt("kube-env", []byte(text)); string(got) != text+added {
			t.Errorf("%q became %q, %v", text, got, err)
		}
	}
	for _, text := range []string{`{"NODE_IP": "192.0.2.11"}`, "NODE_IP=192.0.2.11; KUBE_MODE=units\n", "export NODE_IP=192.0.2.11 KUBE_MODE=units\n"} {
		if _, _, err := v.adapt("kube-env", []byte(text)); err == nil || !strings.Contains(err.Error(), "--env") {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func FuzzAdapt(f *testing.F) {
	f.Add("NODE_IP: 192.0.2.11\nKUBE_MODE: units\nKUBERNETES_MASTER_NAME: 192.0.2.11:443\n")
	f.Add("export NODE_IP=192.0.2.11 ETCD_DATA_DIR=/data\nKUBELET_ARGS='--v=2\nNODE_IP=1'\n")
	here, former := netip.MustParseAddr("192.0.2.50"), netip.MustParseAddr("192.0.2.11")
	v := move{name: "one", hostName: "two", ip: here, own: []netip.Addr{here}, former: []netip.Addr{former}}
	f.Fuzz(func(t *testing.T, text string) {
		fitted, _, err := v.adapt("kube-env", []byte(text))
		if err != nil {
			return
		}
		before, _ := kubeenv.Parse("", []byte(text))
		after, err := kubeenv.Parse("", fitted)
		if err != nil || before.Mode != after.Mode || before.EtcdDataDir != after.EtcdDataDir ||
			!reflect.DeepEqual(before.Args, after.Args) || len(v.edits(after)) > 0 {
			t.Errorf("%q became %q: %v", text, fitted, err)
		}
	})
}
