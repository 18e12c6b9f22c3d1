//go:build e2e

package e2e

import (
	"bytes"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

const synchronize = "mkdir -p /run/systemd/timesync; touch /run/systemd/timesync/synchronized"

// runTimeService starts a script under timesyncd's name until the next boot. The real one would set the host's clock.
func runTimeService(n *testnode.Node, script string) {
	n.WriteFile("/root/time-service", script+"\nexec sleep infinity\n", 0o644)
	n.Run("systemd-run", "--unit=systemd-timesyncd", "sh", "-e", "/root/time-service")
}

// bootAt switches both nodes off, and boots them with every certificate moved. The cluster's copies of the CA move too.
func (p pair) bootAt(t *testing.T, move func(*x509.Certificate)) {
	r := newRedater(t, p.master, move)
	stopMonitor(p.master)
	p.master.Run("systemctl", "stop", "kubelet")
	p.master.Run("kill", "-STOP", serverPID(t, p.master, "kube-controller-manager"))
	for _, each := range [][3]string{{"kube-system", "kube-root-ca.crt", "ca.crt"}, {"default", "kube-root-ca.crt", "ca.crt"}, {"kube-public", "cluster-info", "kubeconfig"}} {
		text := p.master.Kubectl("get", "configmap", "--namespace="+each[0], each[1], fmt.Sprintf("--template={{index .data %q}}", each[2]))
		patch, err := json.Marshal(map[string]map[string]string{"data": {each[2]: string(r.text([]byte(text + "\n")))}})
		must(t, err)
		p.master.Kubectl("patch", "configmap", "--namespace="+each[0], each[1], "--patch="+string(patch))
	}
	for _, n := range []*testnode.Node{p.worker, p.master} {
		n.PowerCut()
		r.node(n)
	}
	p.master.Boot()
	p.worker.Boot()
}

// wantBack requires healthy nodes, a new pod that is found by name, and a CA with the key that it had.
func (p pair) wantBack(t *testing.T, ca *x509.Certificate) {
	t.Helper()
	defer func() {
		for _, n := range []*testnode.Node{p.master, p.worker} {
			log, _ := n.Try("journalctl", "--no-hostname", "--lines=12", "--identifier=hyperkube-configure", "--identifier=hyperkube-reconcile")
			t.Logf("%s:\n%s", n.Name, log)
		}
	}()
	for _, n := range []*testnode.Node{p.master, p.worker} {
		n.Await("", "systemctl", "is-active", "hyperkube-configure.service")
		n.Await("", "hyperkube", "node", "status")
		now := certificateOn(t, n, caFile)
		if !bytes.Equal(now.RawSubjectPublicKeyInfo, ca.RawSubjectPublicKeyInfo) || time.Until(now.NotAfter) < year || now.NotBefore.After(time.Now()) {
			t.Errorf("%s's CA has another key, or is for %s to %s", n.Name, now.NotBefore, now.NotAfter)
		}
	}
	// DNS learns of a new Service only if it trusts the API server.
	web, service := "deployment/web-"+p.worker.Name, fmt.Sprint("web-", time.Now().Unix())
	p.master.Kubectl("expose", web, "--name="+service, "--port=80", "--target-port=8080")
	p.master.Await(testnode.WorkloadGreeting, fetchFrom(web, service)...)
}

// wantClockNamed waits until set-up has failed, and requires that status gives the clock as the cause.
func wantClockNamed(t *testing.T, n *testnode.Node, remedy string) {
	t.Helper()
	n.Await("the clock says", "cat", "/run/motd.d/hyperkube")
	output, err := n.Try("hyperkube", "node", "status")
	if t.Log(output); err == nil {
		t.Fatal("status succeeded")
	}
	wantText(t, "the status", err.Error(), "not healthy: clock: ", "is not valid until", "the clock says "+time.Now().UTC().Format("2006-"), remedy)
}

func TestLongAWrongClock(t *testing.T) {
	t.Parallel()
	p := pair{master: nodeWithBundle(t, dist(t)), worker: nodeWithBundle(t, dist(t))}
	testnode.Link(p.master, p.worker)
	// The first waits for the service, which answers. The second's never does.
	runTimeService(p.master, "until journalctl --unit=hyperkube-configure | grep -q 'to set the clock'; do sleep 1; done\n"+
		"sleep 3; test ! -e "+caFile+"\n"+synchronize)
	p.master.WriteKubeEnv(wholeCluster)
	awaitSetup(p.master)
	p.master.Shell("test -e /run/systemd/timesync/synchronized; ! journalctl --unit=hyperkube-configure | grep 'has not set the clock'")
	token := p.master.Run("hyperkube", "node", "token")
	runTimeService(p.worker, "")
	wantText(t, "the worker's set-up", configureNode(p.worker, "KUBERNETES_MASTER_NAME: "+p.master.IP, "KUBE_JOIN_TOKEN: "+token), "has not set the clock", "is Ready")
	p.master.Kubectl("delete", "secret", "--namespace=kube-system", "bootstrap-token-"+token[:6])
	deployWeb(p.master, p.worker)
	ca := certificateOn(t, p.master, caFile)

	step(t, "set up in 1970", func(t *testing.T) {
		p := p.in(t)
		p.bootAt(t, madeAt(-time.Since(time.Unix(0, 0))))
		p.wantBack(t, ca)
	})
	step(t, "booted in the past", func(t *testing.T) {
		p := p.in(t)
		nodes, right := []*testnode.Node{p.master, p.worker}, map[*testnode.Node]map[string]string{}
		r := newRedater(t, p.master, madeAt(5*year))
		for _, n := range nodes {
			n.PowerCut()
			right[n] = credentialFiles(t, n)
			r.node(n)
		}
		wrong := credentialFiles(t, p.master)
		p.master.Boot()
		p.worker.Boot()
		wantClockNamed(t, p.master, "--trust-clock")
		p.master.Run("systemctl", "start", "hyperkube-reconcile")
		wantClockNamed(t, p.worker, "set the clock right")
		if !maps.Equal(wrong, credentialFiles(t, p.master)) {
			t.Error("a certificate was replaced by the wrong clock")
		}
		for _, n := range nodes {
			n.PowerCut()
			for name, text := range right[n] {
				must(t, os.WriteFile(n.Path(name), []byte(text), 0))
			}
			n.Boot()
		}
		p.wantBack(t, ca)
	})
	step(t, "off for three years", func(t *testing.T) {
		p := p.in(t)
		p.bootAt(t, endedTwoYearsAgo)
		p.wantBack(t, ca)
	})
	step(t, "set up far ahead, and a time service corrects it", func(t *testing.T) {
		p := p.in(t)
		p.bootAt(t, madeAt(20*year))
		wantClockNamed(t, p.master, "--trust-clock")
		runTimeService(p.master, synchronize)
		p.wantBack(t, ca)
	})
	step(t, "set up far ahead, and the operator corrects it", func(t *testing.T) {
		p := p.in(t)
		p.bootAt(t, madeAt(3*year))
		wantClockNamed(t, p.master, "--trust-clock")
		atLength(t, p.master, "hyperkube node configure --trust-clock", "is Ready")
		p.wantBack(t, ca)
	})
	step(t, "the CA's last year", func(t *testing.T) {
		p := p.in(t)
		p.bootAt(t, func(c *x509.Certificate) {
			if c.IsCA {
				c.NotAfter = time.Now().Add(100 * day)
			}
		})
		awaitSetup(p.master)
		// The reconciler's timer would take up to ten minutes.
		awaitSetup(p.worker)
		testnode.Until(t, "the worker's CA", func() error {
			_, err := p.worker.Try("systemctl", "start", "hyperkube-reconcile")
			if end := certificateOn(t, p.worker, caFile).NotAfter; time.Until(end) < year {
				return fmt.Errorf("it ends at %s: %w", end, err)
			}
			return nil
		})
		p.wantBack(t, ca)
	})
	step(t, "a removed worker stays out", func(t *testing.T) {
		p := p.in(t)
		url := "https://" + p.master.IP + ":10241/v1/renew"
		// curl's 55 and 56 say that the server ended the connection after it had shown its own certificate.
		p.worker.Shell("curl --silent --show-error --cacert " + caFile + " --data {} " + url + " && exit 1; case $? in 55 | 56) ;; *) exit 1 ;; esac")
		p.worker.PowerCut()
		newRedater(t, p.master, endedTwoYearsAgo).node(p.worker)
		p.master.Await("", "hyperkube", "node", "remove", p.worker.Name)
		p.worker.Boot()
		p.worker.Await("was removed", "journalctl", "--boot", "--unit=hyperkube-configure")
		if end := certificateOn(t, p.worker, kubeletPair).NotAfter; end.After(time.Now()) {
			t.Errorf("it has a certificate until %s", end)
		}
	})
}

func TestLongAReleasedWorkerReturnsAfterYears(t *testing.T) {
	t.Parallel()
	p := newPair(t, dist(t), released(t)+"/dist")
	p.master.Shell("kubectl delete secrets --namespace=kube-system --field-selector=type=bootstrap.kubernetes.io/token")
	p.worker.PowerCut()
	newRedater(t, p.master, endedTwoYearsAgo).node(p.worker)
	p.worker.Boot()
	copyInstaller(p.worker, dist(t), "new.tar.zst")
	atLength(t, p.worker, "/root/hyperkube node install /root/new.tar.zst", "out of date")
	p.want(t, dist(t), dist(t))
}
