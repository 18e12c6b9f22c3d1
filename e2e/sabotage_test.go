//go:build e2e

package e2e

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"hyperpack/e2e/testnode"
)

// selfRepair is how long the manual gives a node to put something right by itself.
const selfRepair = 2 * time.Minute

// sabotage harms one thing after another in a cluster of two. After each, the thing must come back and the pods' traffic
// must work, or else `check` must fail with a remedy that brings both about.
type sabotage struct {
	master, worker *testnode.Node
	backup         string
	victims        []victim
	// worked is when the latest successful probe of the traffic began.
	worked atomic.Pointer[time.Time]
}

const sabotageManifest = `apiVersion: v1
kind: Namespace
metadata: {name: sabotage}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: closed, namespace: sabotage}
spec: {podSelector: {matchLabels: {app: closed}}, policyTypes: [Ingress]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: open, namespace: sabotage}
spec:
  selector: {matchLabels: {app: open}}
  template:
    metadata: {labels: {app: open}}
    spec: {containers: [{name: web, image: %[1]q, ports: [{containerPort: 8080, hostPort: 8088}]}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: closed, namespace: sabotage}
spec:
  selector: {matchLabels: {app: closed}}
  template:
    metadata: {labels: {app: closed}}
    spec: {containers: [{name: web, image: %[1]q}]}
---
apiVersion: v1
kind: Service
metadata: {name: open, namespace: sabotage}
spec: {selector: {app: open}, ports: [{port: 80, targetPort: 8080}]}
`

// traffic is a script for the control plane. From a pod on each node it reaches a Service by name, the pod on each node,
// and each host port. The pods that a policy closes must stay out of reach.
const traffic = `all=$(` + superAdmin + `--namespace=sabotage get pods --no-headers --output=custom-columns=:metadata.name,:status.podIP)
list() { echo "$all" | awk "/^$1-/ {print \$$2}"; }
pods=$(list open 1); open=$(list open 2); closed=$(list closed 2)
test "$(echo $open $closed | grep -o '[0-9.]\+' | wc -l)" = 4
for pod in $pods; do
	` + superAdmin + `--namespace=sabotage exec "$pod" -- sh -ec '
		for host in open $(printf "%s:8080 " $0) $(printf "%s:8088 " $2); do busybox wget -T 2 -qO- "http://$host"; done
		test -z "$(for ip in $1; do busybox wget -T 1 -qO- "http://$ip:8080" 2>/dev/null & done; wait)"' "$open" "$closed" "$0" &
	jobs="$jobs $!"
done
for job in $jobs; do wait $job; done`

// newSabotage needs a cluster with every built-in. SABOTAGE_SEED gives the victims another order, and other harms.
func newSabotage(t *testing.T, master, worker *testnode.Node) *sabotage {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SABOTAGE_SEED"), "1"), 10, 64)
	must(t, err)
	s, random := &sabotage{master: master, worker: worker}, rand.New(rand.NewPCG(seed, 0))
	master.LoadWorkload()
	worker.LoadWorkload()
	master.WriteFile("/root/sabotage.yaml", fmt.Sprintf(sabotageManifest, testnode.WorkloadImage), 0o644)
	master.Kubectl("apply", "--filename=/root/sabotage.yaml")
	testnode.Until(t, "the pods' traffic", s.trafficWorks)
	s.backup = master.Run("hyperkube", "node", "backup")
	for i, n := range []*testnode.Node{master, worker} {
		for _, v := range slices.Concat(plannedVictims(t, master, n, random), firewallVictims(t, n), iptablesVictims(n), linkVictims(n)) {
			v.name = []string{"control plane ", "worker "}[i] + v.name
			s.victims = append(s.victims, v)
		}
	}
	random.Shuffle(len(s.victims), func(i, j int) { s.victims[i], s.victims[j] = s.victims[j], s.victims[i] })
	return s
}

func (s *sabotage) trafficWorks() error {
	began := time.Now()
	_, err := s.master.Try("sh", "-ec", traffic, s.master.IP+" "+s.worker.IP)
	if err == nil {
		s.worked.Store(&began)
	}
	return err
}

// trafficWorkedAfter also takes another lane's probe as proof. That lane goes on to its next harm at once, so a probe
// that is still waiting for a timeout can miss every moment in which the traffic works.
func (s *sabotage) trafficWorkedAfter(moment time.Time) error {
	if err := s.trafficWorks(); err != nil && s.worked.Load().Before(moment) {
		return err
	}
	return nil
}

// rounds names the victims by patterns. The patterns of one round are taken at the same time, since most of a
// victim's time is waiting, and these do not keep each other from coming back. The victims of one pattern are taken in turn.
var rounds = [][]string{
	{
		"^worker nft", "^control plane nft", "^worker iptables.*[ ]KUBE-", "^control plane iptables.*[ ]KUBE-",
		"^worker (removed|emptied|unit|sysctl|.*HYPERKUBE)", "^control plane (unit|sysctl|.*HYPERKUBE)",
	},
	// These replace pods, and with them the rules for their ports.
	{" label ", "object (clusterrole|role)s", "object (clusterrole|role)bindings", "object (configmaps|serviceaccounts)"},
	{"object", "^worker"},
	{"^control plane (removed|emptied)"},
	{""},
}

// run ends after a victim that leaves the traffic broken.
func (s *sabotage) run(t *testing.T, victims []victim) {
	var broken atomic.Bool
	for _, patterns := range rounds {
		var lanes sync.WaitGroup
		for _, pattern := range patterns {
			matches := func(v victim) bool { return regexp.MustCompile(pattern).MatchString(v.name) }
			lane := slices.DeleteFunc(slices.Clone(victims), func(v victim) bool { return !matches(v) })
			victims = slices.DeleteFunc(victims, matches)
			lanes.Go(func() {
				for _, v := range lane {
					if !broken.Load() && !t.Run(strings.ReplaceAll(v.name, "/", " "), func(t *testing.T) { s.harm(t, v) }) {
						broken.Store(s.trafficWorks() != nil)
					}
				}
			})
		}
		if lanes.Wait(); broken.Load() {
			t.FailNow()
		}
		// The traffic does not use every built-in.
		for _, n := range []*testnode.Node{s.master, s.worker} {
			n.For(t).Await("", "hyperkube", "node", "status")
		}
	}
}

func (s *sabotage) harm(t *testing.T, v victim) {
	before := v.on.For(t).Await("", append([]string{"sh", "-ec", v.harm}, v.args...)...)
	var backSince time.Time
	isRight := func() error {
		if v.isBack != "" {
			if _, err := v.on.Try(append([]string{"env", "BEFORE=" + before, "sh", "-ec", v.isBack}, v.args...)...); err != nil {
				backSince = time.Time{}
				return fmt.Errorf("it is not back: %w", err)
			}
		}
		backSince = cmp.Or(backSince, time.Now())
		return s.trafficWorkedAfter(backSince)
	}
	for start := time.Now(); time.Since(start) < selfRepair; time.Sleep(2 * time.Second) {
		if isRight() == nil {
			t.Logf("right after %s", time.Since(start).Round(time.Second))
			return
		}
		if strings.Contains(v.name, " "+lostKey+" ") {
			if _, err := v.on.Try("hyperkube", "node", "check"); err != nil {
				break
			}
		}
	}
	t.Logf("it is not right by itself: %.2000v", isRight())
	if errors.Join(s.followRemedy(t, s.master), s.followRemedy(t, s.worker)) == nil {
		t.Fatal("`check` finds nothing on either node")
	}
	testnode.Until(t, "the remedy to work", isRight)
}

var remedyCommand = regexp.MustCompile("`((?:hyperkube|systemctl|kubectl) [^`]+)`")

// followRemedy runs the first command in the remedy of the first failure, and returns that failure.
func (s *sabotage) followRemedy(t *testing.T, n *testnode.Node) error {
	n = n.For(t)
	var findings []struct{ Check, Level, Detail, Remedy string }
	must(t, json.Unmarshal([]byte(n.Shell("hyperkube node check --json || true")), &findings))
	for _, f := range findings {
		if f.Level != "fail" {
			continue
		}
		command := remedyCommand.FindStringSubmatch(f.Remedy)
		if t.Logf("%s: %+v", n.Name, f); command == nil {
			t.Fatal("the remedy has no command")
		}
		n.Shell("echo yes | " + strings.ReplaceAll(command[1], "FILE", s.backup))
		return errors.New(f.Detail)
	}
	return nil
}

// sabotageAFew is CI's share: five victims of different kinds, which come back within seconds.
func sabotageAFew(t *testing.T, master, worker *testnode.Node) {
	s := newSabotage(t, master, worker)
	var few []victim
	for _, pattern := range []string{
		"worker .* file /etc/cni/", "object configmaps/hyperkube in", "worker label hyperkube/policy", "worker nft rule inet ingress 1", "plane route",
	} {
		i := slices.IndexFunc(s.victims, func(v victim) bool { return regexp.MustCompile(pattern).MatchString(v.name) })
		if i < 0 {
			t.Fatalf("no victim matches %q", pattern)
		}
		few = append(few, s.victims[i])
	}
	s.run(t, few)
	master.Kubectl("delete", "--filename=/root/sabotage.yaml", "--wait=false")
}

// Each victim is a subtest, so `RUN=Sabotage/worker_nft` takes some of them.
func TestLongSabotage(t *testing.T) {
	t.Parallel()
	master, worker := nodeWithBundle(t, dist(t)), nodeWithBundle(t, dist(t))
	testnode.Link(master, worker)
	configureNode(master, wholeCluster)
	configureNode(worker, "KUBERNETES_MASTER_NAME: "+master.IP, "KUBE_JOIN_TOKEN: "+master.Run("hyperkube", "node", "token"))
	s := newSabotage(t, master, worker)
	t.Logf("%d victims", len(s.victims))
	s.run(t, s.victims)
}
