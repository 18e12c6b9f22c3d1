package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdrestore"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/mounts"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// seen is all that is observed for a restore.
type seen struct {
	request Request
	backup  *backup.Manifest
	slot    *installed.Slot
	// present is the machine's record, or nil on a fresh one.
	present *state.Node
	owned   state.Owned
	units   map[string]machine.Unit
	// envText is the kube-env to leave, edits is how it came about, and plan is what set-up will make of it.
	envText []byte
	edits   []edit
	plan    *render.Plan
	staged  etcd.Staged
	// files holds what is now at the backup's paths and the kube-env's.
	files map[string]string
	// linked are those of the paths that are links, by which another tool keeps a file current.
	linked  []string
	hasData bool
	// stamp ends the names of what is set aside.
	stamp string
}

// observe finds every reason to refuse, and changes nothing.
func observe(ctx context.Context, m *machine.Machine, request Request, b *backup.Manifest) (s seen, err error) {
	s = seen{request: request, backup: b, files: map[string]string{}}
	if s.slot, err = installed.InUse(m); err != nil {
		return s, err
	}
	if s.present, err = state.ReadIfAny(m); err != nil {
		return s, err
	}
	if s.owned, err = state.ReadOwned(m); err != nil {
		return s, err
	}
	units := slices.Concat(s.owned.Units, []string{installtree.ConfigureUnit})
	if s.units, err = m.ShowUnits(ctx, units...); err != nil {
		return s, err
	}
	if err := s.admit(m.Text(component.CAFile), m.Exists("/"+installtree.UnitDir+"/"+installtree.BackupTimer)); err != nil {
		return s, err
	}
	if s.present == nil && etcdAnswers(ctx, m) {
		return s, errors.New("etcd runs here, and the node has no record by which to stop it; run `hyperkube node configure` first")
	}
	for _, file := range append([]backup.File{{Path: component.KubeEnvFile}}, b.Files...) {
		if _, err := os.Readlink(m.Path(file.Path)); err == nil && m.Exists(file.Path) {
			s.linked = append(s.linked, file.Path)
		}
		if data, err := m.ReadFile(file.Path); err == nil {
			s.files[file.Path] = string(data)
		} else if !errors.Is(err, os.ErrNotExist) {
			return s, fmt.Errorf("%w; move it away, since the backup has a file for that place", err)
		}
	}
	if err := s.render(ctx, m); err != nil {
		return s, err
	}
	if err := s.checkMounts(m); err != nil {
		return s, err
	}
	_, s.staged.DataDir = desired.Cluster(m, s.plan)
	s.hasData = m.Exists(etcd.Member(s.staged.DataDir))
	// What an earlier run set aside is never replaced.
	now := m.Clock.Now().UTC().Format("20060102T150405Z")
	s.stamp = now
	for i := 2; m.Exists(s.dataAside()) || m.Exists(s.filesAside()); i++ {
		s.stamp = fmt.Sprint(now, "-", i)
	}
	need, err := s.staged.Need(m, b.Snapshot.Size)
	return s, cmp.Or(err, etcd.CheckRoom([]etcd.Need{need}))
}

// checkMounts keeps the restored data from going below a mount that is missing, which would later hide it.
func (s *seen) checkMounts(m *machine.Machine) error {
	folders := desired.Folders(m, s.plan)
	if err := mounts.Check(m, state.MountsFile, folders...); err != nil || s.present != nil {
		return err
	}
	return mounts.CheckPlanned(m, folders...)
}

func etcdAnswers(ctx context.Context, m *machine.Machine) bool {
	member, err := etcd.Local(m)
	if err == nil {
		_, err = machine.Ask(ctx, member.Status)
	}
	return err == nil
}

func (s *seen) admit(presentCA string, releaseRestores bool) error {
	release, from := s.slot.Release, s.backup.Node
	const resetFirst = "if this is the right machine and the right file, run `hyperkube node reset` first"
	switch {
	case !releaseRestores:
		return fmt.Errorf("the installed release, %s, is from before backups; install a newer one", release.Tag)
	case from.Admits(release) != nil:
		return fmt.Errorf("the backup is of %s, and the installed %s cannot run on its data; "+
			"install that release, or one of the next minor version",
			from.Tag, release.Tag)
	case s.present != nil && !desired.ProfileOf(s.present).OwnsPKI:
		return errors.New("this machine is a worker, or kubeadm's; " + resetFirst)
	case differ(presentCA, string(s.backup.File(component.CAFile).Data)):
		return errors.New("this machine is in another cluster than the backup's, or the CA was rotated since; " + resetFirst)
	}
	for _, name := range s.owned.Units {
		if s.present != nil && name == etcd.Runner(s.present) && s.units[name].Masked {
			return fmt.Errorf("%[1]s is masked, so etcd could not be started again; run `systemctl unmask %[1]s`", name)
		}
	}
	return nil
}

// differ reports whether two CAs have other keys. One that is lost or damaged may have been any.
func differ(a, b string) bool {
	first, err := cert.ParseCertsPEM([]byte(a))
	second, otherErr := cert.ParseCertsPEM([]byte(b))
	return err == nil && otherErr == nil && !slices.Equal(first[0].RawSubjectPublicKeyInfo, second[0].RawSubjectPublicKeyInfo)
}

// render chooses the kube-env: the one given, else that of a machine which is set up, else the backup's.
func (s *seen) render(ctx context.Context, m *machine.Machine) error {
	node := cmp.Or(s.present, &s.backup.Node)
	name, text := s.request.EnvName, s.request.EnvText
	own, hasOwn := s.files[component.KubeEnvFile]
	switch saved := s.backup.File(component.KubeEnvFile); {
	case name != "":
	case s.present != nil && hasOwn:
		name, text = component.KubeEnvFile, []byte(own)
	case saved != nil:
		name, text = "the backup's kube-env", saved.Data
	default:
		return errors.New("the backup has no kube-env; pass one with --env")
	}
	facts, err := desired.Facts(ctx, m, s.slot, &kubeenv.Env{ControlPlane: true})
	if err != nil {
		return err
	}
	v := move{name: node.Name, hostName: strings.ToLower(facts.Name), ip: facts.IP, former: s.backup.Addresses}
	v.apiServer, _, _ = net.SplitHostPort(node.APIServer)
	v.joined = s.request.EnvName == "" && len(s.backup.Peers) > 0
	for _, each := range m.Kernel.Addresses() {
		v.own = append(v.own, each.IP)
	}
	if s.envText, s.edits, err = v.adapt(name, text); err != nil {
		return err
	}
	env, err := s.slot.Release.KubeEnv.Parse(name, s.envText)
	if err != nil {
		return err
	}
	// Take only the machine's own facts. Its cluster will be the backup's, with one member.
	host := render.Host{Name: facts.Name, IP: facts.IP, RuntimeEndpoint: facts.RuntimeEndpoint, Made: s.backup.Cluster.Env()}
	if s.backup.Settings != nil {
		host.Cluster = &s.backup.Settings.Cluster
	}
	if s.plan, err = desired.Render(s.slot, env, host); err != nil {
		return fmt.Errorf("release %s cannot run the cluster with %s: %w", s.slot.Release.Tag, name, err)
	}
	if server, runs := s.plan.Server(component.Etcd); !runs {
		return fmt.Errorf("%s is not that of a control plane with its own etcd; pass one that is, with --env", name)
	} else if server.Flags.Has("wal-dir") {
		return fmt.Errorf("%s gives etcd a --wal-dir, but a restore puts the log beside the data; pass one without it with --env", name)
	}
	asked, _ := desired.Cluster(m, s.plan)
	if made := s.backup.Cluster; made != nil && (!strings.HasPrefix(asked.ServiceRanges, made.ServiceRanges) ||
		!strings.HasPrefix(asked.PodRanges, made.PodRanges) || asked.Domain != made.Domain || asked.EtcdPrefix != made.EtcdPrefix) {
		return fmt.Errorf("the cluster was made with SERVICE_CLUSTER_IP_RANGE %s, CLUSTER_IP_RANGE %s, "+
			"DNS_DOMAIN %s and --etcd-prefix=%s, "+
			"and %s says otherwise; pass one that agrees with --env",
			made.ServiceRanges, made.PodRanges, made.Domain, made.EtcdPrefix, name)
	}
	if !s.plan.Settings.NodeIP.IsValid() {
		return errors.New("this machine has no address but loopback; give it one")
	}
	return nil
}

func (s *seen) member() etcdrestore.Member {
	server, _ := s.plan.Server(component.Etcd)
	name, _ := server.Flags.Lookup("name")
	urls, _ := server.Flags.Lookup("initial-advertise-peer-urls")
	return etcdrestore.Member{Name: name, PeerURLs: strings.Split(urls, ",")}
}

func (s *seen) dataAside() string {
	return etcd.Member(s.staged.DataDir) + ".before-restore-" + s.stamp
}

func (s *seen) filesAside() string { return state.BeforeRestorePrefix + s.stamp }
