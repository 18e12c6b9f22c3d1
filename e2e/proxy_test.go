//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"hyperpack/e2e/testnode"
)

// bareControlPlane starts our etcd and API server by hand, and a web server behind a Service.
const bareControlPlane = `
cd /root
hyperkube --make-symlinks /usr/bin
kubeadm init phase certs all --kubernetes-version=$(kubeadm version -o short) --apiserver-advertise-address=$IP
kubeadm init phase kubeconfig super-admin --kubernetes-version=$(kubeadm version -o short) --apiserver-advertise-address=$IP
cp /etc/kubernetes/super-admin.conf /etc/kubernetes/admin.conf
pki=/etc/kubernetes/pki
systemd-run --unit=etcd --service-type=notify --remain-after-exit hyperkube etcd --data-dir=/root/etcd
systemd-run --unit=apiserver --service-type=notify --remain-after-exit hyperkube apiserver --etcd-servers=http://127.0.0.1:2379 \
	--logging-format=json --service-cluster-ip-range=10.96.0.0/16 --advertise-address=$IP --client-ca-file=$pki/ca.crt \
	--tls-cert-file=$pki/apiserver.crt --tls-private-key-file=$pki/apiserver.key --service-account-issuer=https://kubernetes \
	--service-account-key-file=$pki/sa.pub --service-account-signing-key-file=$pki/sa.key
mkdir www && echo routed >www/index.html
systemd-run busybox httpd -f -p 8080 -h /root/www
cat >objects.yaml <<END
{apiVersion: v1, kind: Node, metadata: {name: node}, status: {addresses: [{type: InternalIP, address: $IP}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.0.80, ports: [{port: 80}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: web, labels: {kubernetes.io/service-name: web}},
 addressType: IPv4, ports: [{name: "", port: 8080}], endpoints: [{addresses: [$IP]}]}
END
`

var proxyFlags = []string{"--kubeconfig=/etc/kubernetes/admin.conf", "--hostname-override=node", testnode.ProxyArgs}

func TestProxyRoutesFromItsImage(t *testing.T) {
	t.Parallel()
	archive, reference := archiveIn(t, dist(t), "kube-proxy")
	node := testnode.Start(t, testnode.Containerd)
	node.Copy(hyperkubeIn(dist(t)), "/usr/bin/hyperkube")
	node.Copy(archive, "/root/kube-proxy.tar")
	node.Shell("IP=" + node.IP + bareControlPlane)
	node.Await("", "kubectl", "apply", "--filename=/root/objects.yaml")
	node.Await("", "ctr", "images", "import", "/root/kube-proxy.tar")
	request := []string{"curl", "--silent", "--fail", "--max-time", "1", "http://10.96.0.80/"}

	for _, test := range []struct{ name, mode, hint, dump string }{
		{"iptables on nft", "iptables", "iptables-nft", "iptables-nft-save"},
		{"iptables on legacy", "iptables", "iptables-legacy", "iptables-legacy-save"},
		{"nftables", "nftables", "iptables-nft", "nft list table ip kube-proxy"},
	} {
		t.Run(test.name, func(t *testing.T) {
			n := node.For(t)
			n.Shell("nft flush ruleset; for table in nat filter mangle; do iptables-legacy -t $table -F; iptables-legacy -t $table -X; done; conntrack -F")
			if _, err := n.Try(request...); err == nil || !regexp.MustCompile(`exit status (7|28)\b`).MatchString(err.Error()) {
				t.Fatalf("with no proxy, the request should be refused or time out: %v", err)
			}
			// This chain is how a kubelet tells which back end the host uses.
			n.Run(test.hint, "-t", "mangle", "-N", "KUBE-IPTABLES-HINT")
			n.Run(slices.Concat([]string{
				"ctr", "run", "--detach", "--null-io", "--privileged", "--net-host", "--mount=type=bind,src=/etc/kubernetes,dst=/etc/kubernetes,options=rbind:ro",
				reference, "proxy", "/hyperkube", "proxy", "--proxy-mode=" + test.mode,
			}, proxyFlags)...)
			defer n.Shell("ctr tasks delete --force proxy; ctr containers delete proxy")
			n.Await("routed", request...)
			if rules := n.Shell(test.dump); !strings.Contains(rules, "10.96.0.80") {
				t.Errorf("%s does not show the Service:\n%s", test.dump, rules)
			}
		})
	}

	t.Run("metrics are the standalone programs'", func(t *testing.T) {
		n := node.For(t)
		for name, server := range map[string]struct {
			flags           []string
			url, lastToCome string
		}{
			"kube-proxy":     {proxyFlags, "http://127.0.0.1:10249/metrics", "kubeproxy_sync_proxy_rules_iptables_total"},
			"kube-scheduler": {[]string{"--kubeconfig=/etc/kubernetes/admin.conf", "--leader-elect=false", "--authorization-always-allow-paths=/metrics"}, "https://127.0.0.1:10259/metrics", "scheduler_cache_size"},
		} {
			n.Copy(standalone(t, name), "/root/"+name)
			// Some metrics appear only after a retry or a slow request. A leak would be there every time.
			testnode.Until(t, "the same metrics from "+name, func() error {
				theirs := metricNames(n, server.url, server.lastToCome, "/root/"+name, server.flags)
				if diff := cmp.Diff(theirs, metricNames(n, server.url, server.lastToCome, name, server.flags)); diff != "" || len(theirs) < 50 {
					return fmt.Errorf("of %d names (-standalone +hyperkube):\n%s", len(theirs), diff)
				}
				return nil
			})
		}
	})

	t.Run("JSON logs and signals", func(t *testing.T) {
		n := node.For(t)
		n.Run("systemctl", "kill", "--signal=TERM", "apiserver")
		// It exits by itself (code 1) with status 0, where the signal's default would have killed it.
		n.Await("ExecMainCode=1\nExecMainStatus=0", "systemctl", "show", "--property=ExecMainCode,ExecMainStatus", "apiserver")
		line := n.Shell("journalctl --output=cat _SYSTEMD_UNIT=apiserver.service | grep 'Serving securely'")
		var entry struct{ Caller string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Caller == "" {
			t.Errorf("%q is not a JSON log entry: %v", line, err)
		}
	})
}

// metricNames runs a server until it has the metric that comes last, and returns its metrics' names
// and its feature gates.
func metricNames(n *testnode.Node, url, lastToCome, program string, flags []string) []string {
	n.Run(slices.Concat([]string{"systemd-run", "--collect", "--unit=measured", program}, flags)...)
	defer n.Run("systemctl", "stop", "measured")
	n.Await(lastToCome, "curl", "--silent", "--insecure", url)
	// A server's metrics about requests appear with its first answer, so it is asked again.
	metrics := n.Run("curl", "--silent", "--insecure", url)
	return regexp.MustCompile(`(?m)^# TYPE \S+|^kubernetes_feature_enabled\{.*`).FindAllString(metrics, -1)
}
