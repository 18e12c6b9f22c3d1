//go:build e2e

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/rotation"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
)

const storedTokenManifest = `apiVersion: v1
kind: Secret
metadata: {name: stored-token, annotations: {kubernetes.io/service-account.name: default}}
type: kubernetes.io/service-account-token
`

// The worker is off in the first stage, so its pods show that the later ones restart nothing.
func TestLongRotateOneControlPlane(t *testing.T) {
	c := &trio{planes: []*testnode.Node{nodeWithBundle(t, dist(t))}}
	configureNode(c.planes[0], wholeCluster)
	c.addWorker(t, dist(t))
	rotateEverything(t, c, rotation.Trust, nil)
}

// The worker misses the stage in which the keys change, and a control plane loses power in the middle of it.
func TestLongRotateThreeControlPlanes(t *testing.T) {
	c := newTrio(t, dist(t), "KUBE_MODE: units", "KUBE_BUILTINS: dns,network")
	c.addWorker(t, dist(t), "KUBE_MODE: units")
	rotateEverything(t, c, rotation.Sign, c.planes[2])
}

// rotating is a cluster in which `node rotate` runs on the first control plane.
type rotating struct {
	*trio
	t           *testing.T
	first       *testnode.Node
	runs        int
	workerIsOff bool
	// containers holds, by node, the workloads' containers that must not restart.
	containers map[*testnode.Node]string
}

func rotateEverything(t *testing.T, c *trio, workerOffIn rotation.Stage, losesPower *testnode.Node) {
	first := c.planes[0]
	r := &rotating{trio: c, t: t, first: first, containers: map[*testnode.Node]string{}}
	t.Cleanup(r.report)
	web := deployWeb(first, first)
	deployWeb(first, c.worker)
	apply(first, storedTokenManifest)
	first.Await("ey", "sh", "-ec", "kubectl get secret stored-token -o jsonpath={.data.token} | base64 -d | tee /root/old-stored-token")
	first.Shell(`cd /root; cp -r /etc/kubernetes/pki old-pki; cp /etc/kubernetes/admin.conf old-admin.conf
		hyperkube node kubeconfig >old-issued.conf; kubectl --kubeconfig old-issued.conf get nodes
		kubectl create token default >old-token; hyperkube node token >old-join-token`)
	for _, n := range r.all() {
		r.containers[n] = workloadContainers(n)
	}
	through := slices.DeleteFunc(slices.Clone(c.planes), func(n *testnode.Node) bool { return n == losesPower })
	writes := startSecretWriter(t, through)

	began := time.Now()
	if workerOffIn == rotation.Trust {
		c.worker.PowerCut()
		r.workerIsOff = true
	}
	r.runCommand("--yes ca secrets-key service-account-key")
	for i, stage := range []rotation.Stage{rotation.Trust, rotation.Sign, rotation.Renew, rotation.Drop} {
		victim := c.planes[i%len(c.planes)]
		if stage == rotation.Sign && losesPower != nil {
			victim = losesPower
		}
		if stage == rotation.Sign && workerOffIn == stage {
			r.awaitTurn(first, stage)
			c.worker.PowerCut()
			r.workerIsOff = true
		}
		r.awaitTurn(victim, stage)
		if victim == losesPower && stage == rotation.Sign {
			victim.PowerCut()
			victim.Boot()
			delete(r.containers, victim)
		} else {
			// The monitor may be in the middle of a restart.
			victim.Shell("systemctl kill --signal=KILL hyperkube-reconcile; systemctl kill --signal=KILL hyperkube-monitor || true")
		}
		first.Run("systemctl", "kill", "--signal=KILL", r.unit())
		r.runCommand("")
		t.Logf("%s: killed %s in the stage %s", time.Since(began).Round(time.Second), victim.Name, stage)
		// No worker has a part in Sign, so it is the next stage that waits.
		if stage == map[rotation.Stage]rotation.Stage{rotation.Trust: rotation.Trust, rotation.Sign: rotation.Renew}[workerOffIn] {
			r.awaitOutput("waiting for " + c.worker.Name + ", which is not Ready")
			wantRefusal(t, first, "rotation", "hyperkube", "node", "token")
			c.worker.Boot()
			r.workerIsOff = false
			awaitSetup(c.worker)
			c.worker.Await("", "sh", "-c", "for name in web hyperkube-dns hyperkube-network; do hyperkube crictl ps --quiet --name ^$name$ | grep . || exit; done")
			if r.containers[c.worker] = workloadContainers(c.worker); stage == rotation.Renew {
				// It was off for so long that its pods may be in the middle of an eviction.
				delete(r.containers, c.worker)
			}
		}
	}
	r.awaitOutput("the old keys no longer work")
	t.Logf("the rotation took %s, and writes paused for at most %s", time.Since(began).Round(time.Second), writes.pause(t))
	writes.stop()

	t.Run("no acknowledged write is lost", func(t *testing.T) {
		last := c.planes[len(c.planes)-1].For(t)
		stored := strings.Fields(last.Kubectl("get", "secrets", "--namespace=kube-public",
			`--output=go-template={{range .items}}{{base64decode .data.name}} {{end}}`))
		lost := slices.DeleteFunc(slices.Clone(writes.acknowledged), func(name string) bool { return slices.Contains(stored, name) })
		if t.Logf("%d Secrets were acknowledged", len(writes.acknowledged)); len(lost) > 0 {
			t.Errorf("%d are lost: %q", len(lost), lost)
		}
	})
	t.Run("no workload has restarted", func(t *testing.T) {
		for n, before := range r.containers {
			if now := workloadContainers(n.For(t)); now != before || before == "" {
				t.Errorf("%s ran\n%s\nand runs\n%s", n.Name, before, now)
			}
		}
	})
	t.Run("the old keys are refused", func(t *testing.T) { wantOldKeysRefused(t, c.in(t)) })
	t.Run("the cluster works", func(t *testing.T) { wantWorkingAfterRotation(t, c.in(t), web) })
}

func (r *rotating) all() []*testnode.Node { return append(slices.Clone(r.planes), r.worker) }

func (r *rotating) unit() string { return fmt.Sprint("rotate-", r.runs) }

func (r *rotating) runCommand(arguments string) {
	r.runs++
	r.first.Run("systemd-run", "--unit="+r.unit(), "sh", "-c", "exec hyperkube node rotate "+arguments+" >>/root/rotate.log 2>&1")
}

func (r *rotating) output() string {
	text, _ := os.ReadFile(r.first.Path("/root/rotate.log"))
	return string(text)
}

// await is patient for as long as the command reports progress.
func (r *rotating) await(what string, done func() bool) {
	r.t.Helper()
	const patience = 7 * time.Minute
	for seen, since := "", time.Now(); !done(); time.Sleep(100 * time.Millisecond) {
		if now := r.output(); now != seen {
			r.t.Log(time.Now().Format(time.TimeOnly), strings.TrimSpace(now[strings.LastIndex(strings.TrimSpace(now), "\n")+1:]))
			seen, since = now, time.Now()
		}
		if time.Since(since) > patience {
			r.t.Fatalf("no progress in %s, while waiting for %s", patience, what)
		}
	}
}

func (r *rotating) awaitOutput(text string) {
	r.t.Helper()
	r.await(text, func() bool { return strings.Contains(r.output(), text) })
}

// awaitTurn returns when a node has written a stage's files, and has not finished restarting.
func (r *rotating) awaitTurn(n *testnode.Node, stage rotation.Stage) {
	r.t.Helper()
	r.await(fmt.Sprintf("%s to take the stage %s", n.Name, stage), func() bool {
		var record struct{ Data state.Rotation }
		text, _ := os.ReadFile(n.Path(state.RotationFile.Path))
		return json.Unmarshal(text, &record) == nil && rotation.Stage(record.Data.Stage).Reached(stage) && record.Data.Pending == nil
	})
}

func (r *rotating) report() {
	r.t.Logf("`node rotate` printed:\n%s", r.output())
	for _, n := range r.all() {
		if r.t.Failed() && (n != r.worker || !r.workerIsOff) {
			log, _ := n.Try("sh", "-c", "journalctl --no-pager -n 120 -u hyperkube-reconcile -u hyperkube-monitor -u hyperkube-configure | cut -c-500; hyperkube node status")
			r.t.Logf("%s:\n%s", n.Name, log)
		}
	}
}

func workloadContainers(n *testnode.Node) string {
	return n.Shell("hyperkube crictl ps --quiet --name '^(web|hyperkube-(dns|network|storage))$' | sort")
}

// startSecretWriter creates one Secret after another, through whichever of these control planes answers, with its present admin.conf.
func startSecretWriter(t *testing.T, planes []*testnode.Node) *writer {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &writer{stop: func() { cancel(); running.Wait() }, prefix: "write-", last: time.Now()}
	t.Cleanup(w.stop)
	create := func(n *testnode.Node, name string) error {
		admin, err := os.ReadFile(n.Path(component.AdminKubeconfig))
		if err != nil {
			return err
		}
		config, err := clientcmd.RESTConfigFromKubeConfig(admin)
		if err != nil {
			return err
		}
		config.Dial, config.Timeout = n.Dialer(), writeLimit
		config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
		connection, err := rest.HTTPClientFor(config)
		if err != nil {
			return err
		}
		client, err := kube.ForHTTPClient("https://127.0.0.1:6443", connection)
		if err != nil {
			return err
		}
		defer client.Close()
		_, err = client.Secrets(metav1.NamespacePublic).Create(ctx,
			&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"name": name}}, metav1.CreateOptions{})
		return err
	}
	running.Go(func() {
		for number := 0; ctx.Err() == nil; number++ {
			name := fmt.Sprint(w.prefix, number)
			w.note(name, create(planes[number%len(planes)], name))
			time.Sleep(5 * writeEvery)
		}
	})
	w.pause(t)
	return w
}

// statusWithToken is a script that prints the HTTP status that a token gets. It trusts only the old CA, as a pod that has read it once.
const statusWithToken = `curl --silent --show-error --output /dev/null --write-out '%{http_code}' --cacert /root/old-pki/ca.crt \
	--header "Authorization: Bearer $0" "https://$1:6443/api"`

func wantOldKeysRefused(t *testing.T, c *trio) {
	first := c.planes[0]
	for _, n := range c.planes {
		for _, file := range []string{"old-admin.conf", "old-issued.conf"} {
			wantRefusal(t, first, "logged in", "kubectl", "--kubeconfig=/root/"+file, "--server=https://"+n.IP+":6443", "get", "nodes")
		}
		for _, file := range []string{"old-token", "old-stored-token"} {
			wantText(t, "the answer to "+file, first.Run("sh", "-c", statusWithToken, first.Run("cat", "/root/"+file), n.IP), "401")
		}
		keys := map[string]string{}
		for _, name := range append(component.SharedKeys(), "encryption.yaml") {
			keys[name] = n.Run("cat", component.PKIDir+"/"+name)
			if old := first.Run("cat", "/root/old-pki/"+name); strings.Contains(keys[name], old) {
				t.Errorf("%s still has the old %s", n.Name, name)
			}
		}
		if strings.Count(keys["encryption.yaml"], "secret:") != 1 || strings.Contains(keys["encryption.yaml"], "name: hyperkube\n") {
			t.Errorf("%s has other keys for Secrets than the new one", n.Name)
		}
		for _, name := range slices.Sorted(maps.Keys(keys)) {
			if keys[name] != first.Run("cat", component.PKIDir+"/"+name) {
				t.Errorf("%s has another %s than %s", n.Name, name, first.Name)
			}
		}
	}
	const oldEtcdClient = `curl --silent --show-error --insecure --cert $0/etcd/healthcheck-client.crt --key $0/etcd/healthcheck-client.key https://127.0.0.1:2379/version`
	wantText(t, "etcd's answer", first.Run("sh", "-c", oldEtcdClient, component.PKIDir), "etcdserver")
	if answer, err := first.Try("sh", "-c", oldEtcdClient, "/root/old-pki"); err == nil {
		t.Errorf("etcd answers an old certificate: %s", answer)
	}
	wantText(t, "the kubelet's answer to an old certificate", first.Shell(`cd /root/old-pki; curl --silent --insecure `+
		`--cert apiserver-kubelet-client.crt --key apiserver-kubelet-client.key https://`+c.worker.IP+`:10250/pods`), "Unauthorized")
	trusted := first.Kubectl("get", "configmaps", "--namespace=kube-system", "extension-apiserver-authentication", "kube-root-ca.crt", "--output=json")
	if count := strings.Count(trusted, "BEGIN CERTIFICATE"); count != 3 {
		t.Errorf("pods and extensions are given %d CAs, want 3:\n%s", count, trusted)
	}
	if left := first.Kubectl("get", "secrets", "--namespace=kube-system", "--output=name"); strings.Contains(left, "rotation") || strings.Contains(left, "bootstrap-token") {
		t.Errorf("Secrets are left:\n%s", left)
	}
}

func wantWorkingAfterRotation(t *testing.T, c *trio, web string) {
	first := c.planes[0]
	tokens := []string{first.Shell("kubectl get secret stored-token -o jsonpath={.data.token} | base64 -d")}
	for _, n := range []*testnode.Node{first, c.worker} {
		first.Kubectl("rollout", "status", "--timeout=4m", "deployment/web-"+n.Name)
		tokens = append(tokens, first.Kubectl("exec", "deployment/web-"+n.Name, "--", "busybox", "cat", "/var/run/secrets/kubernetes.io/serviceaccount/token"))
	}
	for _, token := range tokens {
		wantText(t, "the answer to a new token", first.Run("sh", "-c", statusWithToken, token, first.IP), "200")
	}
	// DNS and kube-proxy know this Service only if they still follow the cluster.
	first.Kubectl("expose", "deployment/web-"+first.Name, "--name=later", "--port=80", "--target-port=8080")
	first.Await(testnode.WorkloadGreeting, fetchFrom("deployment/web-"+c.worker.Name, "later")...)
	awaitWeb(c.worker, web)
	for _, n := range append(slices.Clone(c.planes), c.worker) {
		n.Await("", "hyperkube", "node", "status")
		// The token in kube-env names the old CA.
		n.Await("nothing", "sh", "-ec", `changes=$(hyperkube node configure --dry-run); echo "${changes:-nothing}"`)
	}
	if len(c.planes) > 1 {
		return
	}
	first.Await(c.worker.Name, "kubectl", "top", "node", c.worker.Name)
	first.Await("hyperkube-", "ls", state.BackupDir)
	c.worker.Run("hyperkube", "node", "reset", "--yes")
	first.Kubectl("delete", "node", c.worker.Name)
	wantText(t, "a join", configureNode(c.worker, "KUBERNETES_MASTER_NAME: "+first.IP, "KUBE_JOIN_TOKEN: "+first.Run("hyperkube", "node", "token")), "is Ready")
}

// proveRevocation ends one kubeconfig, and no other.
func proveRevocation(t *testing.T, master *testnode.Node) {
	t.Helper()
	master.Shell(`cd /root; hyperkube node kubeconfig >first.conf 2>first.id; hyperkube node kubeconfig >second.conf
		hyperkube node kubeconfig --user bob --group developers >bob.conf 2>bob.id
		kubectl create clusterrolebinding developers --clusterrole view --group developers`)
	for _, name := range []string{"first", "bob"} {
		ask := []string{"kubectl", "--kubeconfig=/root/" + name + ".conf", "get", "services"}
		master.Await("kubernetes", ask...)
		master.Shell("$(grep -o 'hyperkube node kubeconfig --revoke .*' /root/" + name + ".id)")
		master.Await("Forbidden", "sh", "-c", strings.Join(ask, " ")+" 2>&1 || true")
	}
	master.Kubectl("--kubeconfig=/root/second.conf", "get", "services")
	master.Kubectl("delete", "clusterrolebinding", "developers")
}

// proveSecretsKeyRotates is the quickest rotation that takes a node through its stages.
func proveSecretsKeyRotates(t *testing.T, n *testnode.Node) {
	t.Helper()
	n.Kubectl("create", "secret", "generic", "rotated", "--from-literal=word=kept")
	wantText(t, "the result", n.Shell("hyperkube node rotate --yes secrets-key 2>&1"), "waiting for "+n.Name, "rotated secrets-key")
	wantText(t, "what etcd holds", n.Run("hyperkube", "etcdctl", "get", "/registry/secrets/default/rotated"), "k8s:enc:secretbox:v1:hyperkube-")
	wantText(t, "the Secret", n.Kubectl("get", "secret", "rotated", "--output=go-template={{base64decode .data.word}}"), "kept")
	wantText(t, "the number of keys", n.Run("grep", "--count", "secret:", component.EncryptionFile), "1")
}
