package encryption

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Stage is how far one control plane has come. Its Node shows it in Label, for the others to read.
type Stage string

// The stages. A control plane with no key has none.
const (
	// Ready can read encrypted Secrets, and writes plain ones until all the others can too.
	Ready Stage = "ready"
	// Encrypting and Decrypting write new Secrets so, and the old ones still need rewriting.
	Encrypting Stage = "encrypting"
	Encrypted  Stage = "encrypted"
	Decrypting Stage = "decrypting"
	// Plain keeps the key, for the sake of snapshots.
	Plain Stage = "plain"
)

// Label holds a Node's Stage.
const Label = "hyperkube/secrets"

// InUse reports whether etcd may hold Secrets that only the key decrypts.
func InUse(m *machine.Machine) bool {
	if !HasKey(m) {
		return false
	}
	c, err := read(m)
	stage, _ := state.EncryptionFile.Read(m)
	return err != nil || c.encrypts() || Stage(stage) != Plain
}

// Found is the state of a control plane and its cluster.
type Found struct {
	// HasFile is also true for a file that is not ours.
	HasFile, HasKey, Encrypts bool
	Recorded                  Stage
	// Alone says that no other API server uses this etcd.
	Alone bool
	// Own and Others are from the Nodes. Others is by name, and nil if the API server did not answer.
	Own    Stage
	Others map[string]Stage
}

// Inspect reads the node's files.
func Inspect(m *machine.Machine) (f Found, err error) {
	if f.HasFile, f.HasKey = m.Exists(component.EncryptionFile), HasKey(m); f.HasKey {
		c, err := read(m)
		if err != nil {
			return f, err
		}
		f.Encrypts = c.encrypts()
	}
	recorded, err := state.EncryptionFile.Read(m)
	f.Recorded = Stage(recorded)
	return f, err
}

// Ask adds what the Nodes show.
func (f *Found) Ask(ctx context.Context, admin *kube.Client, self string) error {
	nodes, _, err := admin.Nodes().AllMetadata(ctx, metav1.ListOptions{LabelSelector: kube.ControlPlaneLabel})
	if err != nil {
		return err
	}
	f.Others = map[string]Stage{}
	for _, node := range nodes {
		if node.Name == self {
			f.Own = Stage(node.Labels[Label])
		} else if !f.Alone {
			f.Others[node.Name] = Stage(node.Labels[Label])
		}
	}
	return nil
}

// behind returns the other control planes that are in none of these stages.
func (f Found) behind(stages ...Stage) []string {
	names := slices.Sorted(maps.Keys(f.Others))
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(stages, f.Others[name]) })
}

// WillEncrypt reports whether the API server is to write with the key, once that is made or changed.
func (f Found) WillEncrypt(want render.Secrets) bool {
	return want == render.Encrypt && (f.Encrypts || f.Alone || f.Others != nil && len(f.behind(Ready, Encrypting, Encrypted)) == 0)
}

// CheckKey fails if the key is lost while Secrets may need it.
func (f Found) CheckKey() error {
	if f.HasKey || f.Recorded == "" || f.Recorded == Plain {
		return nil
	}
	return fmt.Errorf("%s is gone or replaced, and the cluster's Secrets are encrypted with it; %s", component.EncryptionFile, putBack)
}

// PlanKey returns what gives the API server the file that it is to start with.
func (f Found) PlanKey(want render.Secrets, fips bool) ([]machine.Action, error) {
	write := writeKey{encrypt: f.WillEncrypt(want), shared: !f.Alone, cipher: "secretbox"}
	if fips {
		write.cipher = "aescbc"
	}
	if err := f.CheckKey(); err != nil {
		return nil, err
	}
	switch {
	case want == render.NoKey || want == render.AsTheyAre:
		return nil, nil
	case f.HasFile && !f.HasKey:
		return nil, errors.New(component.EncryptionFile + " is not hyperkube's, and is not overwritten; " +
			"name it in KUBE_APISERVER_ARGS with --" + render.EncryptionFlag + ", or move it away")
	}
	if f.HasKey && f.Encrypts == write.encrypt {
		return nil, nil
	}
	action := machine.Writing(write.do, component.EncryptionFile)
	if !f.HasKey {
		return []machine.Action{action}, nil
	}
	// First, so that a run which is cut short leaves no claim that all Secrets are stored one way.
	if write.encrypt {
		return []machine.Action{Record(Encrypting), action}, nil
	}
	return []machine.Action{Record(Decrypting), action}, nil
}

// Step is what a control plane does once its API server runs on the file.
type Step struct {
	// Rewrite says that every Secret must be stored anew before the node shows the Stage.
	Rewrite bool
	Stage   Stage
	// Advice says what the operator must do for it to go further.
	Advice string
}

// Next returns the step. The Secrets are rewritten by the last control plane to arrive.
func (f Found) Next(want render.Secrets) Step {
	going, there, value := Decrypting, Plain, "false"
	behind := f.behind("", Decrypting, Plain)
	switch {
	case f.Encrypts:
		going, there, value, behind = Encrypting, Encrypted, "true", f.behind(Encrypting, Encrypted)
	case want == render.AsTheyAre && f.Recorded == Ready:
		// The others wait for this stage. Only the operator's `configure` moves on from it.
		return Step{Stage: Ready}
	case want == render.Encrypt:
		if behind = f.behind(Ready, Encrypting, Encrypted); len(behind) == 0 {
			return Step{Stage: Ready, Advice: "run `hyperkube node configure` here again"}
		}
		return Step{Stage: Ready, Advice: advice("true", behind) + ", and then here again"}
	}
	if len(behind) > 0 {
		return Step{Stage: going, Advice: advice(value, behind)}
	}
	return Step{Stage: there, Rewrite: f.Own != there || f.Recorded != there}
}

func advice(value string, nodes []string) string {
	return fmt.Sprintf("with `KUBE_ENCRYPT_SECRETS: %s` in its kube-env, run `hyperkube node configure` on %s",
		value, strings.Join(nodes, " and "))
}

// Record stores the node's stage.
type Record Stage

func (a Record) String() string { return "record the Secrets as " + string(a) }

// Writes implements machine.Writer.
func (Record) Writes() []string { return []string{state.EncryptionFile.Path} }

// Do implements machine.Action.
func (a Record) Do(_ context.Context, m *machine.Machine) error {
	return state.EncryptionFile.Write(m, string(a))
}
