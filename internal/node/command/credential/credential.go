// Package credential makes a systemd credential the node's kube-env, so that an image needs no cloud-init.
package credential

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
)

// TakenFile is a copy of the credential that was taken last. A machine is given its credentials at every boot,
// and the same one again must undo neither an edit of the kube-env nor a reset.
const TakenFile = component.KubeEnvFile + ".credential"

const name = "the credential " + installtree.KubeEnvCredential

// file is a text that may be absent.
type file struct {
	exists bool
	text   string
}

// Take makes the credential in dir the node's kube-env, unless it is the one that was taken last.
func Take(ctx context.Context, m *machine.Machine, dir string) error {
	offered, err := read(m, filepath.Join(dir, installtree.KubeEnvCredential))
	if err != nil {
		return err
	}
	if !offered.exists {
		return fmt.Errorf("systemd did not pass %s on; if it is encrypted, check its key and its name", name)
	}
	held, err := m.WaitForLock(ctx, machine.NodeLock)
	if err != nil {
		return err
	}
	defer held.Close()
	taken, err := read(m, TakenFile)
	if err != nil {
		return err
	}
	current, err := read(m, component.KubeEnvFile)
	if err != nil {
		return err
	}
	actions, err := plan(offered, taken, current)
	if err != nil {
		return err
	}
	return m.Apply(ctx, actions...)
}

func read(m *machine.Machine, path string) (file, error) {
	if _, err := os.Stat(m.Path(path)); os.IsNotExist(err) {
		return file{}, nil
	}
	data, err := kubeenv.ReadFile(m.Path(path))
	return file{exists: true, text: string(data)}, err
}

func plan(offered, taken, current file) (actions []machine.Action, err error) {
	if offered == taken {
		return nil, nil
	}
	if err := judge(offered.text); err != nil {
		return nil, fmt.Errorf("%w\nNothing was changed. Fix the credential, and boot again", err)
	}
	write := func(path, text string) {
		actions = append(actions, machine.WriteFile{Path: path, Data: text, Mode: 0o600})
	}
	if current.exists && current != offered {
		actions = append(actions, machine.Note("keeping the old kube-env as "+component.KubeEnvFile+".old"))
		write(component.KubeEnvFile+".old", current.text)
	}
	if current != offered {
		write(component.KubeEnvFile, offered.text)
	}
	// Last, so that a run which is cut short is made again.
	write(TakenFile, offered.text)
	return append(actions, machine.Note(name+" is now "+component.KubeEnvFile)), nil
}

// judge refuses what could only break a node: bad syntax, and a text with no role, such as an empty or encoded one.
func judge(text string) error {
	// With a token, the release may have a default for the name.
	env, err := kubeenv.Parse(name, []byte(text))
	if err == nil && !env.ControlPlane && env.APIServerHost == "" && env.JoinToken == "" && !desired.ProfileFor(env).ByKubeadm {
		return fmt.Errorf("%s has neither KUBERNETES_MASTER: true nor a KUBERNETES_MASTER_NAME", name)
	}
	return err
}
