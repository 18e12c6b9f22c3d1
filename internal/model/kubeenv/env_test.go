package kubeenv

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"golang.org/x/text/encoding/unicode"

	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/testkit/flagtest"
)

const (
	asYAML = `# The first node.
KUBERNETES_MASTER: true
KUBERNETES_MASTER_NAME: API.example.test:443
HOSTNAME_OVERRIDE: Node-1.Example.Test
PORTAL_NET: 10.32.0.0/16
EXTRA_SANS: [a.example.test, 192.0.2.9]
KUBE_MODE: units
KUBELET_ARGS: >-
  --v=2
  --node-labels='a=b c'
`
	asShell = `#!/bin/sh
set -a
export KUBERNETES_MASTER=true
declare -rx KUBERNETES_MASTER_NAME='API.example.test:443'
HOSTNAME_OVERRIDE="Node-1.Example.Test" # its name
PORTAL_NET=10.32.0.0/16; readonly KUBE_MODE=units
EXTRA_SANS="a.example.test, 192.0.2.9"
KUBELET_ARGS="--v=2 \
  --node-labels='a=b c'"
export KUBELET_ARGS
`
)

var comparison = []cmp.Option{cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.EquateEmpty()}

func mustParse(t *testing.T, text string) *Env {
	t.Helper()
	env, err := Parse("kube-env", []byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return env
}

func TestEveryWayOfSavingGivesOneResult(t *testing.T) {
	want := &Env{
		ControlPlane: true, APIServerHost: "api.example.test", APIServerPort: 443, NodeName: "node-1.example.test", Mode: Units,
		ServiceRanges: []netip.Prefix{netip.MustParsePrefix("10.32.0.0/16")}, ExtraSANs: []string{"a.example.test", "192.0.2.9"},
		Args: map[string]flaglist.List{"kubelet": {flaglist.New("v", "2"), flaglist.New("node-labels", "a=b c")}},
	}
	replace := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	for name, save := range map[string]func(string) string{
		"clean":          replace(),
		"CRLF":           replace("\n", "\r\n"),
		"CR":             replace("\n", "\r"),
		"BOM":            func(s string) string { return "\ufeff" + s },
		"blank lines":    func(s string) string { return "\n  \n" + s + "\n\n" },
		"no last break":  func(s string) string { return strings.TrimSuffix(s, "\n") },
		"quoted boolean": replace("true", "'true'"),
		"capitals":       replace("true", `"TRUE"`, "units", "Units"),
		"yes":            replace("true", "Yes"),
		"lower-case key": replace("KUBE_MODE", "kube_mode"),
		"URL":            replace("API.example.test:443", "https://api.example.test:443/"),
		"UTF-16": func(s string) string {
			saved, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s)
			return saved
		},
	} {
		for _, text := range []string{asYAML, asShell} {
			if diff := cmp.Diff(want, mustParse(t, save(text)), comparison...); diff != "" {
				t.Errorf("%s (-want +got):\n%s", name, diff)
			}
		}
	}
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	for _, test := range []struct{ text, want string }{
		{"ZONE: a\n\nZONE: b", "line 3: duplicate key ZONE, first set on line 1"},
		{"A='x\ny'\nKUBE_MODE=pods\nexport kube_mode=pods", "line 4: duplicate key KUBE_MODE, first set on line 3"},
		{"KUBE_MODE: pods\n---\nKUBE_MODE: units", "line 3: duplicate key"},
		{"KUBERNETES_MASTER: maybe", `line 1: KUBERNETES_MASTER: "maybe" is not true or false`},
		{"KUBE_MODE=unit", `did you mean "units"?`},
		{"KUBE_PROXY_MODE=userspace", "iptables, nftables"},
		{"HOSTNAME_OVERRIDE=$HOSTNAME", "nothing in a kube-env is expanded"},
		{"HOSTNAME_OVERRIDE: \"a\\nExecStart=b\"", "not a DNS name"},
		{"HOSTNAME_OVERRIDE=$(hostname -f)", "never executed"},
		{"A=1\ntouch /tmp/x", "line 2: this is not KEY=value"},
		{"A=1\nKUBE_MODE: pods", "line 2: this is not KEY=value"},
		{"A: 1\nKUBE_MODE=pods", "KEY: value"},
		{"KUBE_MODE = pods", "no space"},
		{"A: 1\nKUBE_MODE:\u00a0pods\nB: 2", "line 2 has a no-break space"},
		{"KUBE_MODE:pods", "line 1: this is not a setting"},
		{"KUBELET_ARGS=--v=2 --max-pods=9", "put a value that has spaces in quotes"},
		{"A=1\nKUBELET_ARGS=\"--v=2\nB=2", `line 2: the quote " that opens here is never closed`},
		{"KUBELET_ARGS=$'--v=2'", "plain single or double quotes"},
		{"KUBELET_ARGS: --a='b", "unterminated"},
		{"KUBELET_ARGS: v=2", "neither a flag nor"},
		{"KUBELET_ARGS: {v: 2}", "nested"},
		{"KUBE_JOIN_TOKEN: 'a b'", "holds white space"},
		{"KUBE_ADDONS: logging/fluentd.yaml", "not an add-on's name"},
		{"A: a: b\nB: c", "line 1: mapping values"},
		{"NODE_IP: 127.0.0.1", "cannot be a node's address"},
		{"NODE_IP: 10.0.0.256", "not an IP address"},
		{"KUBERNETES_MASTER_NAME: 10.0.0.256", "not a host name or an IP address"},
		{"KUBERNETES_MASTER_NAME: api:0", "not a port"},
		{"KUBERNETES_MASTER_NAME: http://api:8080", "only HTTPS"},
		{"CLUSTER_IP_RANGE: 10.0.0.0", "not a range"},
		{"CLUSTER_IP_RANGE: 10.0.0.0/16,10.1.0.0/16", "too many ranges"},
		{"ETCD_SERVERS: etcd:2379", "not a URL"},
		{"ETCD_DATA_DIR: etcd", "absolute path"},
		{"KUBE_DOCKER_REGISTRY: https://r.example.test", "without a scheme"},
		{"A: 1\n# caf\xe9", "line 2: this is not UTF-8"},
		{"A: " + strings.Repeat("[", 20000), "depth"},
		{strings.Repeat("#", MaxSize+1), "larger than 1 MiB"},
	} {
		if _, err := Parse("kube-env", []byte(test.text)); err == nil || !strings.Contains(err.Error(), test.want) || !strings.HasPrefix(err.Error(), "kube-env: ") {
			t.Errorf("%.60q: got error %v, want %q", test.text, err, test.want)
		}
	}
}

func TestOldSpellings(t *testing.T) {
	env := mustParse(t, "KUBERNETES_MASTER_IP: 192.0.2.1\nKUBELET_TEST_ARGS: --v=4\nKUBELET_ARGS: --v=2 --max-pods=9\nKUBEPROXY_TEST_ARGS: [--v, 3]")
	got := fmt.Sprint(env.APIServerHost, env.Args["kubelet"].Words(), env.Args["kube-proxy"].Words())
	if want := "192.0.2.1[--max-pods=9 --v=4] [--v 3]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	env = mustParse(t, "KUBERNETES_MASTER_NAME: api\nKUBERNETES_MASTER_IP: 192.0.2.1")
	if env.APIServerHost != "api" || len(env.Warnings) != 1 || !strings.Contains(env.Warnings[0], "line 2: KUBERNETES_MASTER_IP is ignored") {
		t.Errorf("got %s, with warnings %q", env.APIServerHost, env.Warnings)
	}
}

func TestUnknownKeysAreReportedAndIgnored(t *testing.T) {
	env := mustParse(t, "ZONE: &z {a: [b]}\nKUBE_MOED: units\ncluster_name: *z\nCLUSTER_NAME: b\nNODE_IP:\nDNS_DOMAIN: ''")
	want := &Env{Warnings: []string{
		"kube-env: line 2: unknown key KUBE_MOED is ignored; did you mean KUBE_MODE?",
		"kube-env: unknown keys are ignored: ZONE, cluster_name, CLUSTER_NAME",
	}}
	if diff := cmp.Diff(want, env, comparison...); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheTokenIsNeverShown(t *testing.T) {
	env := mustParse(t, "KUBE_JOIN_TOKEN=hush.hush")
	encoded, _ := json.Marshal(env)
	shown := fmt.Sprintf("%v %+v %#v %s %q", env, env, env, encoded, env.JoinToken)
	for _, text := range []string{"KUBE_JOIN_TOKEN= hush", "KUBE_JOIN_TOKEN: hush hush", "KUBE_JOIN_TOKEN='hush", "A=1\nhush", "KUBE_JOIN_TOKEN:hush", "KUBE_JOIN_TOKEN: 'hush", "A: b\nKUBE_JOIN_TOKEN=hush: x"} {
		_, err := Parse("kube-env", []byte(text))
		shown += err.Error()
	}
	if string(env.JoinToken) != "hush.hush" || strings.Contains(shown, "hush") {
		t.Errorf("the token is %s, and was shown in: %s", string(env.JoinToken), shown)
	}
}

func TestFlagsAreSplitAndNeverExpanded(t *testing.T) {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	random := rand.New(rand.NewPCG(5, 6))
	for range 500 {
		var want, quoted []string
		for i, value := range flagtest.Random(random, 3) {
			// A carriage return in the file itself is a line end.
			want = append(want, fmt.Sprintf("--f%d=%s", i, strings.ReplaceAll(value, "\r", "")))
			quoted = append(quoted, quote(want[i]))
		}
		line := strings.Join(quoted, " ")
		for _, text := range []string{"KUBELET_ARGS=" + quote(line), fmt.Sprintf("KUBELET_ARGS: %+q", line)} {
			if got := mustParse(t, text).Args["kubelet"].Words(); !slices.Equal(got, want) {
				t.Fatalf("%s: got %q, want %q", text, got, want)
			}
		}
	}
}

func TestReadReportsAMissingFile(t *testing.T) {
	if _, err := Read(filepath.Join(t.TempDir(), "kube-env")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func TestTheManualHasEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/operator/kube-env.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range Keys() {
		if !strings.Contains(string(manual), "`"+key+"`") {
			t.Errorf("docs/operator/kube-env.md lacks %s", key)
		}
	}
	examples := strings.Split(string(manual), "```")
	for i := 1; i < len(examples); i += 2 {
		if _, example, _ := strings.Cut(examples[i], "\n"); len(mustParse(t, example).Warnings) > 0 {
			t.Errorf("this example has unknown keys:\n%s", example)
		}
	}
}

func FuzzLineEndsChangeNothing(f *testing.F) {
	f.Add(asYAML)
	f.Add(asShell)
	f.Fuzz(func(t *testing.T, text string) {
		want, err := Parse("kube-env", []byte(text))
		if err != nil || strings.ContainsAny(text, "\r\ufeff") || !utf8.ValidString(text) || len(text) > MaxSize/4 {
			return
		}
		if diff := cmp.Diff(want, mustParse(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), comparison...); diff != "" {
			t.Errorf("(-LF +CRLF):\n%s", diff)
		}
	})
}

func TestAProxysPasswordIsNeverQuoted(t *testing.T) {
	for _, value := range []string{"ftp://me:hunter2@proxy.test", "http://me:hunter2 x@proxy.test", "http://me:hunter2@", "me:hunter2@$HOST"} {
		if _, err := Parse("kube-env", []byte("HTTP_PROXY: '"+value+"'")); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", value, err)
		}
	}
	env, err := Parse("kube-env", []byte("https_proxy=me:hunter2@proxy.test:3128"))
	if err != nil || env.HTTPSProxy != "http://me:hunter2@proxy.test:3128" || !env.HasProxyPassword() {
		t.Error(string(env.HTTPSProxy), err)
	}
}
