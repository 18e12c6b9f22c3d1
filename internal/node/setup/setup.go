package setup

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/cri"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/images"
	"hyperpack/internal/node/installed"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/record"
)

// Setup is one run of `node configure` on the running machine.
type Setup struct {
	Slot *installed.Slot
	Env  *kubeenv.Env
	// EnvText is the file that Env was read from.
	EnvText []byte
	Now     time.Time
	// Timeout bounds each wait for the cluster.
	Timeout time.Duration
	Notef   host.Notef

	facts render.Host
	plan  *render.Plan
	// before is the record from the last run, or nil; node is this run's.
	before, node *record.Node
	loader       *images.Loader
}

// Prepare checks everything that can be checked without changing the machine.
func (s *Setup) Prepare(ctx context.Context) (err error) {
	if s.facts, err = Facts(ctx, s.Env); err != nil {
		return err
	}
	if s.plan, err = Plan(s.Slot.Release, s.Slot.Dir, s.Env, s.facts); err != nil {
		return err
	}
	for _, warning := range s.plan.Warnings {
		s.Notef("warning: %s", warning)
	}
	settings := &s.plan.Settings
	if !settings.NodeIP.IsValid() {
		return errors.New("this machine has no address but loopback; give an interface one (a dummy interface will do), and name it in NODE_IP")
	}
	if !s.Slot.Release.Has(component.Kubeadm) && (settings.ControlPlane || settings.Mode == kubeenv.Kubeadm) {
		return fmt.Errorf("this node needs kubeadm, which release %s lacks; add it to the spec's components", s.Slot.Release.Tag)
	}
	if s.before, err = record.ReadIfAny("/"); err != nil {
		return err
	}
	if err := checkChange(s.before, settings); err != nil {
		return err
	}
	_, err = s.plan.Changes("/")
	return err
}

// checkChange refuses the edits to kube-env that would leave the node's cluster behind.
func checkChange(before *record.Node, settings *kubeenv.Env) error {
	const afresh = "; undo that, or start afresh with `hyperkube node reset`"
	switch {
	case before == nil:
		return nil
	case before.ControlPlane != settings.ControlPlane:
		return fmt.Errorf("this node was set up with KUBERNETES_MASTER: %t, and kube-env now says otherwise%s", before.ControlPlane, afresh)
	case (before.Mode == kubeenv.Kubeadm) != (settings.Mode == kubeenv.Kubeadm):
		return fmt.Errorf("KUBE_MODE cannot change from %s to %s%s", before.Mode, settings.Mode, afresh)
	case before.RunsEtcd() && len(settings.EtcdServers) == 0 &&
		host.Exists(filepath.Join(before.EtcdDataDir, "member")) && !host.Exists(filepath.Join(settings.EtcdDataDir, "member")):
		return fmt.Errorf("ETCD_DATA_DIR is now %s, but the cluster's data is in %s; stop the kubelet and etcd, and move its folder `member` over", settings.EtcdDataDir, before.EtcdDataDir)
	}
	return nil
}

// Changes returns what Apply would do to the generated files.
func (s *Setup) Changes() (*render.Changes, error) { return s.plan.Changes("/") }

// Apply makes the changes and starts the servers. The caller holds the node's lock.
func (s *Setup) Apply(ctx context.Context) error {
	if s.before != nil {
		if err := s.before.Admits(s.Slot.Release); err != nil {
			return fmt.Errorf("the installed release does not fit: %w", err)
		}
	}
	if err := adoptKubeEnv(s.EnvText, s.Notef); err != nil {
		return err
	}
	// Another machine's control plane may be slow to come, and is no reason to break off an import.
	var group errgroup.Group
	group.Go(func() error { return s.prepareRuntime(ctx) })
	group.Go(func() error { return s.ensureCredentials(ctx) })
	if err := group.Wait(); err != nil {
		return err
	}
	// Only now is the runtime sure to answer.
	var err error
	if s.facts.CgroupDriver, err = CgroupDriver(ctx, s.runtime()); err != nil {
		return err
	}
	if s.plan, err = render.Node(s.Slot.Release, s.Env, s.facts); err != nil {
		return err
	}
	if s.plan.Settings.Mode == kubeenv.Kubeadm {
		if err := s.writeKubeadmConfig(); err != nil {
			return err
		}
	}
	if err := s.runServers(ctx); err != nil {
		return err
	}
	if _, err := host.Remove(record.InterruptedMark); err != nil {
		return err
	}
	return s.loader.Retire(ctx, s.archives())
}

func (s *Setup) runtime() cri.Runtime { return cri.At(s.plan.Settings.RuntimeEndpoint) }

func (s *Setup) archives() []images.Archive {
	return images.OfRelease(s.Slot.Platform(), s.Slot.Dir, s.Slot.Binary)
}

func (s *Setup) kubeadm() kubeadm.Config {
	return kubeadm.Config{Release: s.Slot.Release, Plan: s.plan, CgroupDriver: s.facts.CgroupDriver}
}

func (s *Setup) prepareRuntime(ctx context.Context) (err error) {
	if s.loader, err = images.NewLoader(s.runtime(), s.Notef); err != nil {
		return err
	}
	if unit, err := host.ShowUnit(ctx, s.runtime().Unit()); err != nil {
		return err
	} else if unit.Exists && !unit.Running() {
		if err := host.Systemctl(ctx, "start", "--no-block", unit.Name); err != nil {
			return err
		}
	}
	if _, err := s.loader.Load(ctx, s.archives()); err != nil {
		return err
	}
	if name := images.SandboxName(s.Slot.Release, s.Slot.Platform()); name != "" {
		return s.loader.EnsureSandbox(ctx, s.archives(), name)
	}
	return nil
}

// applyKernelSettings does now what systemd does with the same files at boot.
func (s *Setup) applyKernelSettings(ctx context.Context) {
	sysctl := []string{"/usr/lib/systemd/systemd-sysctl"}
	for _, file := range s.plan.Files {
		for line := range strings.Lines(string(file.Data)) {
			switch name, _, _ := strings.Cut(strings.TrimSpace(line), " "); {
			case name == "#":
			case file.Kind == render.Sysctl:
				sysctl = append(sysctl, "--prefix="+name)
			case file.Kind == render.Modules && !host.Exists("/sys/module/"+name):
				// It may be built in. `node check` looks for what each module provides.
				_, _ = host.Run(ctx, "modprobe", name)
			}
		}
	}
	if _, err := host.Run(ctx, sysctl...); err != nil {
		s.Notef("warning: %v", err)
	}
}

// adoptKubeEnv makes this the kube-env that every boot reads, and closes it to other users.
func adoptKubeEnv(data []byte, notef host.Notef) error {
	old, err := kubeenv.ReadFile(component.KubeEnvFile)
	if err == nil && string(old) == string(data) {
		// It may be on a read-only disk, such as a cloud's config drive.
		if info, err := os.Stat(component.KubeEnvFile); err == nil && info.Mode().Perm()&0o077 != 0 {
			if err := os.Chmod(component.KubeEnvFile, 0o600); err != nil {
				notef("warning: %v", err)
			}
		}
		return nil
	}
	if err == nil {
		notef("keeping the old kube-env as %s.old", component.KubeEnvFile)
		if _, err := host.WriteFile(component.KubeEnvFile+".old", old, 0o600); err != nil {
			return err
		}
	}
	_, err = host.WriteFile(component.KubeEnvFile, data, 0o600)
	return err
}
