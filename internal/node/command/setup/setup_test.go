package setup

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const master = "KUBERNETES_MASTER: true\n"

// testNode is a fake machine with a release on it.
type testNode struct {
	*fakenode.Node
	// failAction, if not 0, makes that action of the next run fail, counting from 1.
	failAction int
	// did holds the changes of the last run.
	did []string
}

func newNode(t *testing.T) *testNode {
	n := &testNode{Node: fakenode.New(t)}
	n.Unpack(treetest.Release(fakenode.Version))
	return n
}

func (n *testNode) check(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatalf("%v\n%s", err, n.Said())
	}
}

func (n *testNode) prepare(env string) (*Setup, error) {
	slot, err := installed.InUse(n.Machine)
	n.check(err)
	return New(n.T.Context(), n.Machine, Request{Slot: slot, EnvName: "kube-env", EnvText: []byte(env), Timeout: time.Minute})
}

// try runs set-up as `node configure` does.
func (n *testNode) try(env string) (string, error) {
	ctx := n.T.Context()
	n.did = nil
	s, err := n.prepare(env)
	if err == nil {
		err = s.Check(ctx)
	}
	if err != nil {
		return "", err
	}
	perform := s.perform
	s.perform = func(ctx context.Context, action machine.Action) error {
		if n.failAction--; n.failAction == 0 {
			return fakenode.ErrInjected
		}
		if change := action.String(); change != "" {
			n.did = append(n.did, change)
		}
		return perform(ctx, action)
	}
	if err := s.Apply(ctx); err != nil {
		return "", err
	}
	return s.Finish(ctx)
}

func (n *testNode) configure(env string) string {
	n.T.Helper()
	line, err := n.try(env)
	n.check(err)
	return line
}

// wantRefusal requires an error with each of these parts, at once, and a machine that is as it was.
func (n *testNode) wantRefusal(env string, parts ...string) {
	n.T.Helper()
	files, calls, start := n.Files(), len(n.Changes), n.Clock.Now()
	_, err := n.try(env)
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			n.T.Errorf("%q: want %q, got %v", env, part, err)
		}
	}
	if !maps.Equal(files, n.Files()) || len(n.Changes) != calls || n.Clock.Now() != start {
		n.T.Errorf("%q: the refusal came after %s and %q:\n%s", env, n.Clock.Now().Sub(start), n.did, cmp.Diff(files, n.Files()))
	}
}

// worker returns another machine, and a kube-env with which it joins this control plane.
func (n *testNode) worker(t *testing.T, name, address string) (*testNode, string) {
	w := newNode(t)
	w.Cluster = n.Cluster
	w.SetIdentity(name, address)
	var token join.Token
	n.check(kube.As(n.Machine, pki.SuperAdminKubeconfig, func(admin *kube.Client) (err error) {
		token, err = join.Issue(t.Context(), admin, []byte(n.Text(component.CAFile)), n.Clock.Now().Add(time.Hour), false)
		return err
	}))
	return w, "KUBERNETES_MASTER_NAME: 192.0.2.11\nKUBE_JOIN_TOKEN: " + token.Text() + "\n"
}

// instances returns what tells one start of each server from another.
func (n *testNode) instances() map[string]string {
	instances := map[string]string{}
	if node, _ := state.ReadIfAny(n.Machine); node != nil {
		for _, current := range health.Look(n.T.Context(), n.Machine, node) {
			instances[current.Name] = current.Instance
		}
	}
	return instances
}

func (n *testNode) restartedSince(before map[string]string) (names []string) {
	for name, instance := range n.instances() {
		if before[name] != instance {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// random matches keys, certificates, tokens and their digests, which differ from one cluster to the next.
var random = regexp.MustCompile(`(?s)-----BEGIN.*-----|[A-Za-z0-9+/=]{64,}|secret: \S{44}|[a-z0-9]{6}\.[a-z0-9]{16}|bootstrap-token-\w+`)

// outcome is all that a run leaves behind.
type outcome struct {
	Files                       map[string]string
	Running, Objects, Restarted []string
}

func (n *testNode) outcome(before map[string]string) outcome {
	o := outcome{Files: n.Files(), Running: n.Running(), Restarted: n.restartedSince(before)}
	for name, text := range o.Files {
		if !strings.HasPrefix(name, "/usr/") && !strings.Contains(text, "Generated from kube-env") {
			o.Files[name] = random.ReplaceAllString(strings.ReplaceAll(text, n.Root, ""), "RANDOM")
		}
	}
	for _, path := range n.Cluster.Paths() {
		o.Objects = append(o.Objects, random.ReplaceAllString(path, "RANDOM"))
	}
	return o
}

// situations holds each mode and role, on a new machine and on one whose kube-env or release has changed.
// Each returns the machine, and the kube-env to give it.
func situations() map[string]func(*testing.T) (*testNode, string) {
	all := map[string]func(*testing.T) (*testNode, string){}
	for mode, other := range map[string]string{"pods": "units", "units": "pods", "kubeadm": "kubeadm"} {
		for _, role := range []string{"control plane", "worker"} {
			fresh := func(t *testing.T) (*testNode, string) {
				n, env := newNode(t), master
				if role == "worker" {
					n.configure(master)
					n, env = n.worker(t, "node2", "192.0.2.12")
				}
				return n, env + "KUBE_MODE: " + mode + "\n"
			}
			all[mode+" "+role+", new"] = fresh
			all[mode+" "+role+", edited"] = func(t *testing.T) (*testNode, string) {
				n, env := fresh(t)
				n.configure(env)
				return n, strings.Replace(env, mode, other, 1) + "EXTRA_SANS: api.example.test\nKUBELET_ARGS: --v=2\n"
			}
			all[mode+" "+role+", upgraded"] = func(t *testing.T) (*testNode, string) {
				n, env := fresh(t)
				n.configure(env)
				n.Unpack(treetest.Release("v1.37.3"))
				return n, env
			}
		}
	}
	return all
}

func TestADryRunPrintsThePlanAndASecondRunChangesNothing(t *testing.T) {
	for name, situation := range situations() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, env := situation(t)
			files, calls := n.Files(), len(n.Changes)
			s, err := n.prepare(env)
			n.check(err)
			planned, err := s.DryRun(t.Context())
			n.check(err)
			if !maps.Equal(files, n.Files()) || len(n.Changes) != calls {
				t.Errorf("the dry run changed something: %q", n.Changes[calls:])
			}
			n.configure(env)
			if diff := cmp.Diff(planned, n.did); diff != "" || len(planned) == 0 {
				t.Errorf("planned (-) and done (+):\n%s", diff)
			}

			files, instances := n.Files(), n.instances()
			n.configure(env)
			if len(n.did) > 0 || !maps.Equal(files, n.Files()) || len(n.restartedSince(instances)) > 0 {
				t.Errorf("the second run did %q, and restarted %q", n.did, n.restartedSince(instances))
			}
		})
	}
}

func TestARunAfterAnyFailureEndsAsACleanOne(t *testing.T) {
	for name, situation := range situations() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n, env := situation(t)
			before := n.instances()
			n.configure(env)
			clean := n.outcome(before)
			// An action fails before it starts. A call to systemd, the runtime or a program fails in its midst.
			inject := func(n *testNode, number int) { n.failAction = number }
			if strings.HasSuffix(name, "upgraded") {
				inject = func(n *testNode, number int) { n.FailAt = len(n.Changes) + number }
			}
			for number := 1; ; number++ {
				n, env := situation(t)
				before := n.instances()
				inject(n, number)
				_, err := n.try(env)
				if err == nil && (n.failAction > 0 || n.FailAt > len(n.Changes)) {
					if number == 1 {
						t.Error("there was nothing to fail")
					}
					return
				} else if err != nil && !errors.Is(err, fakenode.ErrInjected) {
					t.Fatalf("failure %d: %v", number, err)
				}
				failed := n.did[max(len(n.did)-1, 0):]
				n.configure(env)
				if got := n.outcome(before); !reflect.DeepEqual(clean, got) {
					t.Fatalf("failure %d, after %q: a clean run (-) and this (+):\n%s", number, failed, cmp.Diff(clean, got))
				}
			}
		})
	}
}

// run does one phase, whatever its row says.
func phaseNamed(name string) phase {
	rows := append(hostPhases(), clusterPhases()...)
	return rows[slices.IndexFunc(rows, func(r row) bool { return r.name == name })].phase
}

func (s *Setup) run(ctx context.Context, p phase) error { return s.runRows(ctx, row{phase: p}) }

func (s *Setup) dryRun(ctx context.Context, phases []phase) ([]machine.Action, error) {
	var rows []row
	for _, p := range phases {
		rows = append(rows, row{phase: p})
	}
	return s.dryRunRows(ctx, rows)
}

const systemNamespace = "/api/v1/namespaces/kube-system"
