//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/client-go/util/cert"

	"hyperpack/e2e/testnode"
)

// requestCertificate asks for a node's serving certificate for these hosts, or with none for its client certificate.
func requestCertificate(t *testing.T, from *testnode.Node, kubectl []string, node string, hosts ...string) (name string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	var request certificatesv1.CertificateSigningRequest
	request.APIVersion, request.Kind, request.Name = "certificates.k8s.io/v1", "CertificateSigningRequest", strings.ToLower(rand.Text())
	request.Spec.SignerName, request.Spec.Usages = certificatesv1.KubeAPIServerClientKubeletSignerName, []certificatesv1.KeyUsage{"digital signature", "client auth"}
	var names []string
	var ips []net.IP
	for _, host := range hosts {
		request.Spec.SignerName, request.Spec.Usages[1] = certificatesv1.KubeletServingSignerName, "server auth"
		if ip := net.ParseIP(host); ip != nil {
			ips = append(ips, ip)
		} else {
			names = append(names, host)
		}
	}
	request.Spec.Request, err = cert.MakeCSR(key, &pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, names, ips)
	must(t, err)
	data, err := json.Marshal(request)
	must(t, err)
	from.WriteFile("/root/request.json", string(data), 0o644)
	from.Run(slices.Concat(kubectl, []string{"create", "--validate=false", "--filename=/root/request.json"})...)
	return request.Name
}

func awaitVerdict(master *testnode.Node, request, verdict string) {
	master.Await(verdict, "kubectl", "get", "csr", request)
}

const (
	proxyWithPassword = "HTTPS_PROXY: http://me:hunter2@127.0.0.1:3128"
	// listeningProxy writes down each request's header.
	listeningProxy = `use IO::Socket::INET; $| = 1;
		$s = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3128", Listen => 5, ReuseAddr => 1) or die;
		while ($c = $s->accept) { while (<$c>) { last if /^\r$/; print } close $c }`
	outsideWebhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: outside}
webhooks:
- name: hook.example.test
  clientConfig: {url: "https://hook.example.test"}
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [resourcequotas]}]
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
`
	frozenNodes = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: frozen}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}]}
  validations: [{expression: "false"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: frozen}
spec: {policyName: frozen, validationActions: [Deny]}
`
)

// checkProxyPassword wants the password of proxyWithPassword at the proxy, and nowhere in the cluster.
func checkProxyPassword(master *testnode.Node) {
	master.Await("HYPERKUBE_ENV_FILE", "sh", "-ec",
		`all=$(kubectl get pods,configmaps --namespace=kube-system --output=yaml); case $all in *hunter2*) exit 1;; esac; echo "$all"`)
	master.Run("systemd-run", "--unit=proxy", "perl", "-e", strings.ReplaceAll(listeningProxy, "$", "$$"))
	apply(master, outsideWebhook)
	master.Await("Proxy-Authorization: Basic bWU6aHVudGVyMg==", "sh", "-ec", "kubectl create quota q --dry-run=server; journalctl --unit=proxy")
	master.Kubectl("delete", "validatingwebhookconfiguration", "outside")
}

// wantExec requires that the API server reaches a member's kubelet.
func wantExec(master, member *testnode.Node) {
	master.Await("reached", "kubectl", "exec", "deployment/web-"+member.Name, "--", "busybox", "echo", "reached")
}

func TestLongRights(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	reserved := worker.Name + ".api.test"
	configureNode(master, wholeCluster, "EXTRA_SANS: 198.51.100.1, "+reserved, proxyWithPassword)
	token := master.Run("hyperkube", "node", "token")
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+token)
	t.Run("each has the rights that are listed", func(t *testing.T) { checkRights(t, master.For(t), worker.For(t)) })
	t.Run("the proxy's password is in no Pod", func(t *testing.T) { checkProxyPassword(master.For(t)) })
	t.Run("a token gets no control plane's name", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		awaitVerdict(master, requestCertificate(t, worker, asToken(master, token), master.Name), "Denied")
		awaitVerdict(master, requestCertificate(t, worker, asToken(master, token), "new"), "Approved,Issued")
	})
	t.Run("a kubelet gets a certificate for its own names only", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		const public = "ec2-203-0-113-7.compute.cloud.test"
		// As a cloud's controller would list them. The kubelet would put its own back.
		worker.Run("systemctl", "stop", "kubelet")
		master.Kubectl("patch", "node", worker.Name, "--subresource=status", "--type=merge", "--patch", fmt.Sprintf(`{"status":{"addresses":[
			{"type":"InternalIP","address":%q}, {"type":"ExternalIP","address":"203.0.113.7"}, {"type":"ExternalDNS","address":%q},
			{"type":"ExternalIP","address":"198.51.100.1"}, {"type":"ExternalDNS","address":%q}]}}`, worker.IP, public, reserved))
		awaitVerdict(master, requestCertificate(t, worker, asKubelet, worker.Name, worker.IP, "203.0.113.7", public), "Approved,Issued")
		awaitVerdict(master, requestCertificate(t, worker, asKubelet, worker.Name, "203.0.113.99"), "Denied")
		for _, host := range []string{reserved, "198.51.100.1"} {
			request := requestCertificate(t, worker, asKubelet, worker.Name, host)
			master.Await(host+`" is the API server's`, "journalctl", "--unit=hyperkube-monitor")
			awaitVerdict(master, request, "Pending")
		}
	})
	t.Run("a kubelet that has asked for an old address asks again", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		// As after a restore elsewhere. The kubelet may not correct its Node until it has asked, and no approver runs meanwhile.
		stopMonitor(master)
		master.Kubectl("delete", "csr", "--all")
		master.Kubectl("patch", "node", worker.Name, "--subresource=status", "--type=merge", "--patch",
			`{"status":{"addresses":[{"type":"InternalIP","address":"203.0.113.50"}]}}`)
		apply(master, frozenNodes)
		master.Await("frozen", "sh", "-c", "kubectl patch node "+worker.Name+` --subresource=status --dry-run=server --patch '{"status":{"phase":"Running"}}' 2>&1 || true`)
		worker.Shell("rm /var/lib/kubelet/pki/kubelet-server-*; systemctl start kubelet")
		master.Await("Pending", "kubectl", "get", "csr")
		master.Kubectl("delete", "validatingadmissionpolicy,validatingadmissionpolicybinding", "frozen")
		master.Await(worker.IP, "kubectl", "get", "node", worker.Name, "--output=jsonpath={.status.addresses}")
		master.Run("systemctl", "start", "hyperkube-monitor")
		master.Await(`"203.0.113.50" is not among`, "journalctl", "--unit=hyperkube-monitor")
		master.Await("ok", "kubectl", "get", "--raw=/api/v1/nodes/"+worker.Name+"/proxy/healthz")
	})
	t.Run("a removed name is banned until the administrator allows it", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		ban := "hyperkube-removed-" + worker.Name
		master.Run("hyperkube", "node", "remove", worker.Name)
		wantRefusal(t, worker, "forbidden", append(asToken(master, token), "delete", "validatingadmissionpolicy", ban)...)

		ofControlPlane := controlPlaneToken(master)
		wantRights(t, "a control plane's token", rightsOf(t, worker, namespacesOf(master), asToken(master, ofControlPlane)...), workerTokenRights+
			"\nsecrets/bootstrap-token-"+ofControlPlane[:6]+" in kube-system: get\nvalidatingadmissionpolicies/"+ban+": delete")
		checkOpenPorts(t, master, worker, "tcp/10241 tcp/10250 tcp/10256 tcp/2379 tcp/2380 tcp/6443 udp/4789")
		wantRefusal(t, worker, "alert", "curl", "--silent", "--show-error", "--insecure", "https://"+master.IP+":2379/version")

		worker.Run("hyperkube", "node", "reset", "--yes")
		worker.WriteFile("/root/kube-env", testnode.KubeEnv("KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+token), 0o600)
		wantRefusal(t, worker, "token --allow "+worker.Name, "hyperkube", "node", "configure", "--env", "/root/kube-env")
		configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token", "--allow", worker.Name))
		master.AwaitReady(worker)
	})
}

// Without metrics, the released commit's kubelets sign their own certificates.
func TestLongKubeletsAreVerifiedOnceAllCanBe(t *testing.T) {
	old, next := filepath.Join(released(t), "dist"), repack(t, "revision: 2", "--only=bundle")
	master, worker := nodeWithBundle(t, old), nodeWithBundle(t, old)
	testnode.Link(master, worker)
	install := func(n *testnode.Node) {
		n.Copy(bundleIn(next), "/root/next.tar.zst")
		n.Run("hyperkube", "node", "install", "/root/next.tar.zst")
	}
	configureNode(master, controlPlane, "KUBE_MODE: units")
	master.Kubectl("get", "secret", "--namespace=kube-system", "hyperkube-kube-proxy")
	step(t, "a lone control plane verifies from its upgrade on, and loses the shared token", func(t *testing.T) {
		master := master.For(t)
		install(master)
		wantVerified(master, true)
		wantRefusal(t, master, "not found", "kubectl", "get", "secret", "--namespace=kube-system", "hyperkube-kube-proxy")
	})
	step(t, "a released worker joins, and is reached", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"), "KUBE_MODE: units")
		wantVerified(master, false)
		awaitSetup(master)
		deployWeb(master, worker)
		wantExec(master, worker)
		wantText(t, "the findings", master.Run("hyperkube", "node", "check"), "has not signed that of "+worker.Name)
	})
	step(t, "its upgrade brings the verification back", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		install(worker)
		wantVerified(master, true)
		wantExec(master, worker)
	})
	step(t, "the control plane goes back", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		awaitSetup(master)
		master.Run("hyperkube", "node", "rollback")
		worker.Await("", "sh", "-c", "! grep rotate-server-certificates /etc/kubernetes/args/kubelet.env")
		awaitSetup(worker)
		wantExec(master, worker)
		awaitVerdict(master, requestCertificate(t, master, asToken(master, master.Run("hyperkube", "node", "token")), "new"), "Approved,Issued")
	})
}

func TestLongRightsOfAReleasedKubeadmCluster(t *testing.T) {
	master := nodeWithBundle(t, filepath.Join(released(t), "dist"))
	configureNode(master, wholeCluster, "KUBE_MODE: kubeadm", "KUBE_BUILTINS: metrics", proxyWithPassword)
	master.Run("kubeadm", "init", "--config", "/etc/kubernetes/kubeadm.yaml", forgiveHost)
	deployWeb(master, master)
	wantExec(master, master)
	token := master.Run("hyperkube", "node", "token")
	next := repack(t, "revision: 2", "--only=bundle")
	version := readRelease(t, next).Version
	master.Copy(bundleIn(next), "/root/next.tar.zst")
	wantText(t, "what the install said", master.Shell("hyperkube node install /root/next.tar.zst 2>&1"), "kubeadm upgrade apply "+version)
	wantVerified(master, true)
	wantExec(master, master)

	// The password stays in the servers' Pods until this, since the earlier version's images cannot read it from a file.
	manual, err := os.ReadFile("../docs/operator/upgrades.md")
	must(t, err)
	command := regexp.MustCompile("kubeadm upgrade apply VERSION[^`]*").Find(manual)
	master.Shell(strings.Replace(string(command), "VERSION", version, 1) + " --yes " + forgiveHost)
	master.Run("hyperkube", "node", "configure")
	wantText(t, "the versions", master.Kubectl("version"), "Server Version: "+version)
	wantVerified(master, true)
	wantExec(master, master)
	checkProxyPassword(master)
	wantRefusal(t, master, "not found", "kubectl", "get", "deployment", "--namespace=kube-system", "hyperkube-approver")
	awaitVerdict(master, requestCertificate(t, master, asToken(master, token), master.Name), "Denied")
	awaitVerdict(master, requestCertificate(t, master, asToken(master, token), "new"), "Approved,Issued")
	if planned := master.Run("hyperkube", "node", "configure", "--dry-run"); planned != "" {
		t.Errorf("another run would:\n%s", planned)
	}
}
