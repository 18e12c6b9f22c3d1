package restore

import (
	"errors"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/command/setup"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/treetest"
)

const (
	file     = "/root/cluster.tar.zst"
	database = "/var/lib/etcd/member/snap/db"
	policy   = "/srv/audit.yaml"
	env      = "KUBERNETES_MASTER: true\nNODE_IP: 192.0.2.11\nKUBE_BUILTINS: none\nKUBE_APISERVER_ARGS: --audit-policy-file=" + policy + "\n"
)

type node struct{ *fakenode.Node }

func (n node) must(err error) {
	n.T.Helper()
	if err != nil {
		n.T.Fatalf("%v\n%s", err, n.Said())
	}
}

// spare returns another machine, with a release and this backup.
func spare(t *testing.T, version, saved string) node {
	n := node{fakenode.New(t)}
	n.Unpack(treetest.Release(version))
	n.SetIdentity("spare", "192.0.2.50")
	n.Installed["hyperkube"] = fakenode.Prints("")
	n.Write(file, saved)
	return n
}

// original returns a control plane that has taken a backup, and has changed since.
func original(t *testing.T, lines string) node {
	n := spare(t, fakenode.Version, "")
	n.SetIdentity("node1", "192.0.2.11")
	n.Write(policy, "as saved")
	n.Write(component.KubeEnvFile, env+lines)
	n.must(n.configure())
	n.Cluster.Etcd.Data = "as saved"
	_, err := backup.Write(t.Context(), n.Machine, file)
	n.must(err)
	n.Write(database, "newer")
	n.Write(policy, "newer")
	return n
}

func (n node) configure() error {
	ctx := n.T.Context()
	slot, err := installed.InUse(n.Machine)
	n.must(err)
	s, err := setup.New(ctx, n.Machine, setup.Request{Slot: slot, EnvText: []byte(n.Text(component.KubeEnvFile)), Timeout: time.Minute})
	if err == nil {
		err = s.Check(ctx)
	}
	if err == nil {
		err = s.Apply(ctx)
	}
	if err == nil {
		_, err = s.Finish(ctx)
	}
	return err
}

func (n node) restore(request Request) (string, error) {
	if request.File = file; request.Confirm == nil {
		request.Confirm = func([]string) error { return nil }
	}
	lines, err := Run(n.T.Context(), n.Machine, request)
	return strings.Join(lines, "\n"), err
}

// wantRestored runs the set-up that the fake program has not, and requires the cluster of these keys.
func (n node) wantRestored(keys map[string]string) {
	n.T.Helper()
	n.must(n.configure())
	if !strings.Contains(n.Text(database), "as saved") || n.Text(policy) != "as saved" || !maps.Equal(keys, n.keys()) {
		n.T.Errorf("the data is %.8q, the policy %q, and the keys are the same: %t", n.Text(database), n.Text(policy), maps.Equal(keys, n.keys()))
	}
	now, err := state.Read(n.Machine)
	n.must(err)
	if now.Name != "node1" || etcd.HasPeers(n.Machine) || n.Exists("/var/lib/etcd/member.new") {
		n.T.Errorf("the node is %s, or has peers or leftovers", now.Name)
	}
}

func (n node) keys() map[string]string {
	keys := map[string]string{}
	for name := range n.Files() {
		if backup.IsKey(name) {
			keys[name] = n.Text(name)
		}
	}
	return keys
}

func (n node) kept(pattern, text string) bool {
	return slices.ContainsFunc(n.Glob(pattern), func(name string) bool { return n.Text(name) == text })
}

func TestANewMachineTakesTheOldOnesPlace(t *testing.T) {
	t.Parallel()
	old := original(t, "")
	n := spare(t, "v1.37.3", old.Text(file))
	said, err := n.restore(Request{})
	n.must(err)
	n.wantRestored(old.keys())
	owned, err := state.ReadOwned(n.Machine)
	n.must(err)
	if len(old.keys()) != 9 || !strings.Contains(said, "set KUBERNETES_MASTER_NAME to 192.0.2.50:6443") || !backup.InUse(n.Machine) ||
		!slices.Contains(owned.Files, component.EncryptionFile) || slices.Contains(owned.Files, policy) {
		t.Errorf("%d keys; it said %q, and owns %v", len(old.keys()), said, owned.Files)
	}
}

func TestARestoreTurnsNothingOn(t *testing.T) {
	t.Parallel()
	old := original(t, "KUBE_ENCRYPT_SECRETS: false\nKUBE_BACKUP_SCHEDULE: never\n")
	n := spare(t, fakenode.Version, old.Text(file))
	_, err := n.restore(Request{EnvName: "given", EnvText: []byte("KUBERNETES_MASTER=true\n")})
	n.must(err)
	n.wantRestored(old.keys())
	settings, err := state.ReadSettings(n.Machine)
	n.must(err)
	if n.Exists(component.EncryptionFile) || backup.InUse(n.Machine) || settings.Cluster.Has(builtin.DNS) {
		t.Errorf("the cluster has more than it had: %+v", settings.Cluster)
	}
}

func TestARestoreThatFailsAnywhereLosesNothingAndIsFinishedByTheNext(t *testing.T) {
	for first, mode := range []string{"pods", "units"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			// The two modes share the actions between them.
			for done, count := first, 1; done <= count; done += 2 {
				n := original(t, "KUBE_MODE: "+mode+"\n")
				keys := n.keys()
				n.Delete(component.PKIDir + "/sa.key")
				b, err := backup.Source{File: file}.Read(t.Context(), n.Machine, backup.Sinks{})
				n.must(err)
				s, err := observe(t.Context(), n.Machine, Request{Source: backup.Source{File: file}}, b)
				n.must(errors.Join(err, s.stage(t.Context(), n.Machine)))
				actions := s.actions()
				count = len(actions)
				n.must(n.Apply(t.Context(), actions[:done]...))
				n.Reboot()
				if midway := done >= 2 && done < count; midway {
					if err := n.configure(); err == nil || !strings.Contains(err.Error(), "node restore "+file) {
						t.Errorf("after %q, set-up said %v", actions[done-1], err)
					}
				}
				_, err = n.restore(Request{})
				n.must(err)
				n.wantRestored(keys)
				if !n.kept("/var/lib/etcd/member.before-restore-*/snap/db", "newer") || !n.kept("/var/lib/hyperkube/before-restore-*"+policy, "newer") {
					t.Errorf("after %d actions, the newer data or file is lost", done)
				}
			}
		})
	}
}

func TestAnotherControlPlaneKeepsItsNameAndItsFiles(t *testing.T) {
	t.Parallel()
	old := original(t, "")
	n := spare(t, fakenode.Version, old.Text(file))
	for name, text := range old.keys() {
		n.Write(name, text)
	}
	n.Write(policy, "its own")
	n.Write(component.KubeEnvFile, "KUBERNETES_MASTER: true\n")
	n.must(n.configure())
	n.must(state.MemberFile.Write(n.Machine, &state.Membership{}))
	said, err := n.restore(Request{})
	n.must(errors.Join(err, n.configure()))
	if n.Text(policy) != "its own" || n.Text(component.KubeEnvFile) != "KUBERNETES_MASTER: true\n" || etcd.HasPeers(n.Machine) ||
		!strings.Contains(said, "each former control plane: node1") {
		t.Errorf("the policy is %q, the kube-env %q, and it said %q", n.Text(policy), n.Text(component.KubeEnvFile), said)
	}
}

func TestARefusalChangesNothing(t *testing.T) {
	t.Parallel()
	saved := original(t, "").Text(file)
	given := func(text string) func(node, *Request) {
		return func(_ node, r *Request) { r.EnvName, r.EnvText = "given", []byte(text) }
	}
	for message, arrange := range map[string]func(node, *Request){
		"cut short":                             func(n node, _ *Request) { n.Write(file, saved[:len(saved)-1]) },
		"check the path":                        func(n node, _ *Request) { n.Delete(file) },
		"a folder or a pipe":                    func(n node, _ *Request) { n.Delete(file); n.Write(file+"/inside", "") },
		"cannot run on its data":                func(n node, _ *Request) { n.Unpack(treetest.Release("v1.36.3")) },
		"from before backups":                   func(n node, _ *Request) { n.Delete("/" + installtree.UnitDir + "/" + installtree.BackupTimer) },
		"in another cluster":                    func(n node, _ *Request) { n.MakePair(component.PKIDir+"/ca", "") },
		"is a worker":                           func(n node, _ *Request) { n.must((&state.Node{}).Write(n.Machine)) },
		"MiB free":                              func(n node, _ *Request) { n.Free["/"] = 100 << 20 },
		"move it away":                          func(n node, _ *Request) { n.Write(policy+"/inside", "") },
		"an injected failure":                   func(n node, _ *Request) { n.FailAt = 1 },
		"no, thanks":                            func(_ node, r *Request) { r.Confirm = func([]string) error { return errors.New("no, thanks") } },
		"with its own etcd":                     given("KUBERNETES_MASTER: true\nETCD_SERVERS: https://192.0.2.9:2379\n"),
		"--wal-dir":                             given("KUBERNETES_MASTER: true\nETCD_ARGS: --wal-dir=/wal\n"),
		"is not true or false":                  given("KUBERNETES_MASTER: perhaps\n"),
		"SERVICE_CLUSTER_IP_RANGE 10.96.0.0/12": given("KUBERNETES_MASTER: true\nSERVICE_CLUSTER_IP_RANGE: 10.60.0.0/16\n"),
	} {
		n, request := spare(t, fakenode.Version, saved), Request{}
		arrange(n, &request)
		files, running := n.Files(), n.Running()
		_, err := n.restore(request)
		if err == nil || !strings.Contains(err.Error(), message) || !strings.HasSuffix(err.Error(), "nothing was changed") {
			t.Errorf("want %q, got %v", message, err)
		}
		if !maps.Equal(files, n.Files()) || !slices.Equal(running, n.Running()) {
			t.Errorf("%s: the machine has changed", message)
		}
	}
}

func TestABackupNeedsTheKeyOfTheSecrets(t *testing.T) {
	t.Parallel()
	n := original(t, "")
	n.Delete(component.EncryptionFile)
	if _, err := backup.Write(t.Context(), n.Machine, file); err == nil || !strings.Contains(err.Error(), component.EncryptionFile) {
		t.Errorf("got %v", err)
	}
}

func TestNoEmptyEtcdStartsBesideTheRestoredData(t *testing.T) {
	t.Parallel()
	n := spare(t, fakenode.Version, original(t, "KUBE_MODE: units\n").Text(file))
	_, err := n.restore(Request{})
	n.must(err)
	n.Write("/etc/default/etcd", "DAEMON_ARGS=--data-dir=/data/etcd\n")
	if err := n.configure(); err == nil || !strings.Contains(err.Error(), "move its folder") {
		t.Errorf("got %v", err)
	}
	owned, err := state.ReadOwned(n.Machine)
	if n.must(err); !slices.Contains(owned.Units, "etcd.service") {
		t.Errorf("a reset would leave the data without its keys: %+v", owned)
	}
}

func TestNoDataIsSwappedUnderAnEtcdThatRuns(t *testing.T) {
	t.Parallel()
	n := original(t, "")
	n.Delete(state.NodeFile.Path)
	if _, err := n.restore(Request{}); err == nil || !strings.Contains(err.Error(), "etcd runs here") || n.Text(database) != "newer" {
		t.Errorf("got %v", err)
	}
}

func TestAnotherToolsLinkStays(t *testing.T) {
	t.Parallel()
	n := original(t, "")
	n.Write("/srv/renewed", "renewed")
	n.Delete(policy)
	n.must(os.Symlink("renewed", n.Path(policy)))
	_, err := n.restore(Request{})
	if n.must(err); n.Text(policy) != "renewed" {
		t.Errorf("it holds %q", n.Text(policy))
	}
}
