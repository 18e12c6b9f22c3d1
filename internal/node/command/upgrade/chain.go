package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/bundle"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/state"
)

// forMachine leaves out the files for other architectures, if there are any for this machine's.
func forMachine(files []bundle.Opened, image bool) ([]bundle.Opened, error) {
	arch := runtime.GOARCH
	if image {
		arch = files[0].Platform().Arch
	}
	own := slices.DeleteFunc(slices.Clone(files), func(file bundle.Opened) bool { return file.Platform().Arch != arch })
	switch {
	case len(own) == 0:
		return nil, errWrongArch(files[0].Platform().Arch)
	case image && len(own) < len(files):
		return nil, errors.New("with --root, name the files of only one architecture")
	}
	return own, nil
}

func errWrongArch(arch string) error {
	return fmt.Errorf("the file is for %s and this machine is %s; use hyperkube-linux-%[2]s.tar.zst, or another file for %[2]s", arch, runtime.GOARCH)
}

// CheckSteps refuses steps that the machine could not take to their end. It changes nothing.
// With ahead, a worker may be newer than its control plane, which a rollout upgrades first.
func (u *Upgrader) CheckSteps(ctx context.Context, steps []bundle.Step, ahead bool) error {
	seen, err := u.observe(ctx)
	if err != nil {
		return err
	}
	if ahead {
		seen.APIVersion = ""
	}
	for i, step := range steps {
		b := step.Files[0].Bundle
		if i > 0 || !u.Store.Holds(&b.Description) {
			if i == 0 {
				err = u.Store.CheckBase(ctx, b)
			}
			if err := cmp.Or(err, u.admit(seen, b)); err != nil {
				return fmt.Errorf("nothing was changed: %w", err)
			}
		}
		if seen.Node == nil {
			continue
		}
		if i < len(steps)-1 && desired.ProfileOf(seen.Node).ByKubeadm && seen.Node.ControlPlane && seen.Node.Kubernetes != b.Release.Kubernetes {
			return fmt.Errorf("nothing was changed: kubeadm must apply %s before the next release; install one file at a time", b.Release.Version)
		}
		after := *seen.Node
		after.Kubernetes, after.Etcd = b.Release.Kubernetes, b.Release.Etcd
		seen.Node = &after
	}
	return nil
}

func describeSteps(steps []bundle.Step) string {
	var lines []string
	for _, step := range steps {
		lines = append(lines, fmt.Sprintf("would install %s from %s", step.Name(), step.Files[0].Source))
	}
	return strings.Join(lines, "\n")
}

// canDelegate reports whether the machine is a running node whose own program can take a step. Only that program
// knows all that the node has come to depend on.
func canDelegate(ctx context.Context, m *machine.Machine) bool {
	if node, _ := state.ReadIfAny(m); node == nil || !m.HasSystemd() {
		return false
	}
	has, _ := feature.Ask(ctx, m, m.Path(installtree.Binary))
	return has[feature.Deltas]
}

// delegate has the installed program install the file that this process has verified.
func (u *Upgrader) delegate(ctx context.Context, step bundle.Step) (string, error) {
	m, file := u.Machine, step.Files[0]
	args := []string{
		m.Path(installtree.Binary), "node", "install", fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), file.File.Fd()),
		"--sha256=" + file.SHA256, "--timeout=" + u.Timeout.String(), fmt.Sprint("--force=", u.Force),
	}
	if len(step.Next.Keys) > 0 {
		policy := fmt.Sprintf("%s/install-%d.json", state.RunDir, os.Getpid())
		if err := step.Next.Taking(file.SHA256).Write(m, policy); err != nil {
			return "", err
		}
		defer os.Remove(m.Path(policy))
		args = append(args, "--trust="+m.Path(policy))
	}
	// Ctrl-C reaches the program too, which must have the time to go back.
	result, err := m.Programs.Run(context.WithoutCancel(ctx), machine.Command{Args: append(args, u.ValuesFlags...), Stderr: u.Log})
	if err != nil {
		return "", errors.New("the install failed, for the reason above")
	}
	return strings.TrimSpace(result), nil
}
