package report

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
	"hyperpack/internal/testkit/treetest"
)

func TestAReportHoldsNoSecret(t *testing.T) {
	n := runningnode.New(t, "KUBE_APISERVER_ARGS: --oidc-client-secret hush1 --ldap-password='hush2 hush3' --token-auth-file=/etc/tokens.csv\n"+
		"HTTPS_PROXY: http://ada:hush4@proxy.test:3128")
	release := treetest.Release(fakenode.Version)
	release.Addons = []releaseinfo.Addon{{Name: "shop", Manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {dsn: hush5}}"}}
	release.Args = map[string][]string{component.Scheduler: {"--api-key", "hush6", "--v=3"}}
	release.Programs = []releaseinfo.Program{{Name: "agent", Set: map[string]string{"main.licence": "hush7"}}}
	n.Unpack(release)
	n.Write(site.AddonDir+"/db.yaml", "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {a: hush8hush}}")
	n.Write("/var/log/pods/kube-system_etcd-backup-1_2/upload/0.log", "hush9\n")
	n.Write("/var/log/pods/kube-system_etcd-node1_2/etcd/0.log", strings.Join([]string{
		"etcd is ready",
		`cannot use "hush8hush" here`,
		"Env:[]EnvVar{EnvVar{Name:DSN,Value:hush10, hush11,ValueFrom:nil,},},",
		`Object 'Kind' is missing in '{"data":{"a":"hush12"}}'`,
		"expected string, got &value.valueUnstructured{Value:hush13}",
		`  password = "hush14"`, "client-secret: hush15", "sent Authorization: Basic hush16",
		"-----BEGIN EC PRIVATE KEY-----\nhush17\n-----END EC PRIVATE KEY-----",
		"abcdef.0123456789abcdef." + strings.Repeat("1", 64) + "." + strings.Repeat("f00d", 16),
		"etcd has stopped",
	}, "\n"))

	var packed bytes.Buffer
	n.Must(Write(t.Context(), n.Machine, map[string]string{}, &packed))
	plain, err := gzip.NewReader(&packed)
	n.Must(err)
	all, err := io.ReadAll(plain)
	n.Must(err)
	for line := range strings.Lines(string(all)) {
		if strings.Contains(line, "hush") || strings.Contains(line, "f00df00d") {
			t.Errorf("the report has %q", strings.ReplaceAll(line, "\x00", ""))
		}
	}
	for _, useful := range []string{`"name": "shop"`, "--v=3", "--token-auth-file=/etc/tokens.csv", "Name:DSN", "etcd is ready", "etcd has stopped"} {
		if !strings.Contains(string(all), useful) {
			t.Errorf("the report lacks %q", useful)
		}
	}
}
