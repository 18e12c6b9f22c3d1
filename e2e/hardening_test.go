//go:build e2e

package e2e

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/render"
	"hyperpack/internal/pack/spec"
)

const (
	cisPage       = "docs/operator/cis.md"
	hardening     = "KUBE_HARDENING: cis"
	privilegedPod = "kubectl run intruder --privileged --image=" + testnode.WorkloadImage
)

// offersCBC reports whether a port of the node takes a client that has only a weak cipher. HTTP/2 never would.
func offersCBC(n *testnode.Node, port string) bool {
	_, err := n.Try("curl", "--silent", "--insecure", "--http1.1", "--tls-max", "1.2", "--ciphers", "ECDHE-ECDSA-AES128-SHA:ECDHE-RSA-AES128-SHA",
		"https://127.0.0.1:"+port+"/healthz")
	return err == nil
}

// checkHardened tries what the profile promises, on a control plane that runs the workload.
func checkHardened(t *testing.T, n *testnode.Node) {
	wantRefusal(t, n, `violates PodSecurity "baseline`, "sh", "-c", privilegedPod)
	wantRefusal(t, n, "external IPs", "kubectl", "expose", "service", "kubernetes", "--name=outside", "--selector=a=b", "--external-ip=192.0.2.250")
	for path, want := range map[string]string{"/livez": "200", "/api/v1/namespaces/kube-public/configmaps/cluster-info": "200", "/api": "401"} {
		if code := n.Run("curl", "--silent", "--insecure", "--output", "/dev/null", "--write-out", "%{http_code}", "https://"+n.IP+":6443"+path); code != want {
			t.Errorf("with no credential, %s answers %s", path, code)
		}
	}
	for _, port := range []string{"6443", "10250", "10257", "10259"} {
		n.Await("", "curl", "--silent", "--insecure", "--tls-max", "1.2", "https://127.0.0.1:"+port+"/healthz")
		if offersCBC(n, port) {
			t.Errorf("port %s takes a weak cipher", port)
		}
	}
	n.Kubectl("run", "plain", "--image="+testnode.WorkloadImage, "--env=PASSWORD="+password, `--overrides={"spec": {"nodeName": "`+n.Name+`"}}`)
	n.Await("Seccomp:\t2", "kubectl", "exec", "plain", "--", "busybox", "cat", "/proc/1/status")
	n.Kubectl("delete", "pod", "plain", "--wait=false")
	makeSecret(n, "audited")
	n.Kubectl("get", "secret", "audited", "--output=yaml")
	n.Kubectl("delete", "secret", "audited")
	n.Await(`"verb":"delete"`, "grep", "secrets/audited", render.AuditLog)
	wantText(t, "the log of the Secret and the pod", n.Run("grep", "-e", "secrets/audited", "-e", "pods/plain/exec", render.AuditLog), `"verb":"get"`, "/exec")
	if log := n.Run("cat", render.AuditLog); strings.Contains(log, password) || strings.Contains(log, base64.StdEncoding.EncodeToString([]byte(password))) {
		t.Error("the audit log holds a password")
	}
	if modes := n.Shell("stat -L --format=%a /usr/lib/systemd/system/kubelet.service /var/lib/etcd " + render.AuditLog + " | xargs"); modes != "600 700 600" {
		t.Errorf("the modes are %s", modes)
	}
	if planned := n.Run("hyperkube", "node", "configure", "--dry-run"); planned != "" {
		t.Errorf("a second run would:\n%s", planned)
	}
}

func TestLongHardening(t *testing.T) {
	t.Parallel()
	vendor := newShopVendor(t)
	page, err := os.ReadFile(filepath.Join("..", cisPage))
	must(t, err)
	block := func(label string) string {
		return regexp.MustCompile("(?ms)^```yaml " + label + "\n(.*?)^```").FindStringSubmatch(string(page))[1]
	}
	vendor.write(t, spec.FileName, run(t, "cat", filepath.Join(vendor.dir, spec.FileName))+"\n"+block("hyperpack.yaml"))
	vendor.write(t, "namespaces.yaml", block("namespaces.yaml"))
	files := []string{vendor.next(t), vendor.next(t)}
	master, worker := testnode.Start(t, testnode.Bare), testnode.Start(t, testnode.Bare)
	testnode.Link(master, worker)
	giveShop(master, files[0])
	giveShop(master, files[1])
	giveShop(worker, files[0])
	var orders string
	followsProfile := func(n *testnode.Node, want string) {
		n.Await(want, "sh", "-c", `kubectl get --raw /api/v1/nodes/`+worker.Name+`/proxy/configz | grep -o '"seccompDefault":[a-z]*'`)
	}

	step(t, "a product installs, and a worker joins and follows the profile", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		t.Log(asThePageSays(t, master, "site"))
		t.Log(asThePageSays(t, worker, "worker", "ADDRESS="+master.IP, "TOKEN="+master.Run("hyperkube", "node", "token")))
		orders = awaitShop(t, worker, master, 1, shopGreeting)
		followsProfile(master, "true")
		for _, n := range []*testnode.Node{master, worker} {
			n.Copy(testnode.WorkloadArchive(t), "/root/workload.tar")
			n.Run("hyperkube", "node", "ctr", "--namespace=k8s.io", "images", "import", "/root/workload.tar")
			t.Log(n.Await("", "hyperkube", "node", "check"))
		}
	})
	t.Run("kube-bench agrees with the page", func(t *testing.T) { checkBenchmark(t, string(page), master.For(t), worker.For(t)) })
	t.Run("the profile holds", func(t *testing.T) { checkHardened(t, master.For(t)) })
	t.Run("an idle cluster logs little", func(t *testing.T) { checkIdleAuditLog(t, master.For(t)) })
	t.Run("a backup and a rollout", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		atLength(t, master, "hyperkube node backup")
		atLength(t, master, "hyperkube node rollout /root/"+filepath.Base(files[1]))
		wantOrders(t, awaitShop(t, worker, master, 2, shopGreeting), orders)
	})
	t.Run("the product outlives a shutdown of both nodes", func(t *testing.T) {
		master, worker := master.For(t), worker.For(t)
		startSlowPod(master, worker)
		shutDownSlowly(t, worker)
		master.Shutdown()
		master.Boot()
		worker.Boot()
		awaitSetup(master)
		awaitPodsAfterShutdown(t, master)
		t.Log(master.Await("", "hyperkube", "node", "status"))
		master.Await(orders, "curl", "--silent", "--max-time", "3", "http://"+worker.IP+":81")
	})
	t.Run("a node without logind works, and says what it lacks", func(t *testing.T) {
		worker := worker.For(t)
		worker.Shell("systemctl mask --now systemd-logind; systemctl restart kubelet")
		worker.Await("systemd-logind does not answer", "hyperkube", "node", "check")
	})
	step(t, "it is turned off, and on again once no pod is in the way", func(t *testing.T) {
		master := master.For(t)
		master.Shell("echo 'KUBE_HARDENING: none' >>/etc/kubernetes/kube-env")
		atLength(t, master, "hyperkube node configure")
		followsProfile(master, "false")
		master.Shell("! ls /etc/kubernetes/hardening/*; sed -i /KUBE_HARDENING/d /etc/kubernetes/kube-env; " + privilegedPod)
		turnOn := commandsOf(t, cisPage, "on")
		wantRestarts(t, master, func() {
			wantText(t, "the refusal", failureOf(t, master, turnOn), "default/intruder: privileged", "kubectl label namespace default ")
		})
		master.Kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=privileged")
		atLength(t, master, "hyperkube node configure")
		followsProfile(master, "true")
		wantRefusal(t, master, "violates PodSecurity", "sh", "-c", privilegedPod+" --namespace=shop")
	})
}

// checkIdleAuditLog counts bytes, which the machine's speed does not raise.
func checkIdleAuditLog(t *testing.T, n *testnode.Node) {
	const window, mostADay = 2 * time.Minute, 50 << 20
	before, err := os.ReadFile(n.Path(render.AuditLog))
	must(t, err)
	time.Sleep(window)
	after, err := os.ReadFile(n.Path(render.AuditLog))
	must(t, err)
	added := after[len(before):]
	perDay := len(added) * int(24*time.Hour/window)
	t.Logf("%d lines in %s, or %d MiB a day:\n%s", bytes.Count(added, []byte("\n")), window, perDay>>20,
		bytes.Join(regexp.MustCompile(`"requestURI".*?"username":"[^"]*"`).FindAll(added, -1), []byte("\n")))
	if perDay > mostADay {
		t.Error("that is too much")
	}
}

// checkBenchmark requires that kube-bench gives each control the result that the page does.
func checkBenchmark(t *testing.T, page string, master, worker *testnode.Node) {
	folder := os.Getenv("HYPERPACK_KUBE_BENCH")
	if folder == "" {
		t.Skip("set HYPERPACK_KUBE_BENCH to a folder that holds kube-bench and its cfg")
	}
	stated := map[string]string{}
	for _, row := range regexp.MustCompile(`(?m)^\| ([\d., ]+) \| (PASS|WARN|FAIL) \|`).FindAllStringSubmatch(page, -1) {
		for id := range strings.SplitSeq(row[1], ", ") {
			stated[id] = row[2]
		}
	}
	for n, targets := range map[*testnode.Node]string{master: "master,etcd,controlplane,node,policies", worker: "node"} {
		n.Copy(folder, "/root/bench")
		var report struct {
			Controls []struct {
				Tests []struct {
					Results []struct {
						ID     string `json:"test_number"`
						Status string
						Actual string `json:"actual_value"`
					}
				}
			}
			Totals json.RawMessage
		}
		output := n.Shell("cd /root/bench; ./kube-bench run --config-dir=cfg --benchmark=cis-1.12 --json --targets=" + targets)
		must(t, json.Unmarshal([]byte(output), &report))
		t.Logf("%s: %s", n.Name, report.Totals)
		var judged []string
		for _, control := range report.Controls {
			for _, group := range control.Tests {
				for _, result := range group.Results {
					if judged = append(judged, result.ID); result.Status != stated[result.ID] {
						t.Errorf("%s on %s is %s, and the page says %q: %.300s", result.ID, n.Name, result.Status, stated[result.ID], result.Actual)
					}
				}
			}
		}
		for id := range stated {
			if !slices.Contains(judged, id) && (n == master || strings.HasPrefix(id, "4.")) {
				t.Errorf("kube-bench has no result for %s on %s", id, n.Name)
			}
		}
	}
}
