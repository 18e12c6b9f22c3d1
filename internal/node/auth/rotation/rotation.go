// Package rotation replaces a running cluster's CAs, service-account key and Secrets' key.
//
// A ConfigMap holds the new public keys and the stage, and a sealed Secret the private ones. The first control plane's
// monitor gives each Node its turn by an annotation. That node's reconciler changes its files, restarts its servers,
// and answers by another annotation. No command needs to stay running.
package rotation

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/node/kube"
)

// Target is something to rotate.
type Target string

// The targets. CA stands for the cluster's, etcd's and the front proxy's.
const (
	CA                Target = "ca"
	SecretsKey        Target = "secrets-key"
	ServiceAccountKey Target = "service-account-key"
)

// Targets lists them all.
var Targets = []Target{CA, SecretsKey, ServiceAccountKey}

// Stage is a step that every node takes before any takes the next.
type Stage string

// The stages.
const (
	// Trust accepts what the new keys sign or encrypt.
	Trust Stage = "trust"
	// Sign has the control planes use them.
	Sign Stage = "sign"
	// Renew gets each kubelet new certificates, and its pods new tokens.
	Renew Stage = "renew"
	// Drop no longer accepts the old keys.
	Drop Stage = "drop"
	// Finished is what the ConfigMap says until the next rotation.
	Finished Stage = "finished"
)

var stages = []Stage{Trust, Sign, Renew, Drop, Finished}

var stageWords = map[Stage]string{
	Trust: "trust the new keys", Sign: "use the new keys", Renew: "renew the nodes' credentials", Drop: "drop the old keys",
}

// Reached reports whether this stage is that one, or a later one.
func (s Stage) Reached(other Stage) bool {
	return slices.Index(stages, s) >= slices.Index(stages, other)
}

const (
	// Label is on a Node that can take part. Its value is that of kube.ReleaseLabel, so it stops counting when the
	// node goes back to a release that does not set it.
	Label = "hyperkube/rotation"
	// TurnAnnotation tells a node to take a stage. It holds ID/STAGE.
	TurnAnnotation = "hyperkube/rotation-turn"
	// DoneAnnotation is the node's answer, in the same form.
	DoneAnnotation = "hyperkube/rotation-done"

	objectName = "hyperkube-rotation"
	dataKey    = "rotation.json"
	format     = 1
)

// Rotation is the cluster's latest. Every node may read it, so it holds no secret.
type Rotation struct {
	Format  int      `json:"format"`
	ID      string   `json:"id"`
	Targets []Target `json:"targets"`
	Stage   Stage    `json:"stage"`
	// CAs holds the new certificates in PEM, by their names in the PKI folder.
	CAs map[string]string `json:"cas,omitempty"`
	// ServiceAccountKey is the new public key in PEM. RetiredKeyIDs are what tokens call the old ones.
	ServiceAccountKey string   `json:"serviceAccountKey,omitempty"`
	RetiredKeyIDs     []string `json:"retiredKeyIDs,omitempty"`
	// Waiting says what holds the stage up, other than a node that has its turn.
	Waiting string `json:"waiting,omitempty"`

	// version is the ConfigMap's, or "" if there is none yet.
	version string
}

// Read returns the cluster's latest rotation, or nil if it has had none.
func Read(ctx context.Context, client *kube.Client) (*Rotation, error) {
	stored, err := client.ConfigMaps(metav1.NamespaceSystem).Find(ctx, objectName)
	if stored == nil {
		return nil, err
	}
	return decode(stored)
}

func decode(stored *corev1.ConfigMap) (*Rotation, error) {
	r := &Rotation{version: stored.ResourceVersion}
	err := json.Unmarshal([]byte(stored.Data[dataKey]), r)
	if err == nil && r.Format != format {
		return nil, fmt.Errorf("the ConfigMap kube-system/%s has format %d, and this release reads format %d; upgrade this node",
			objectName, r.Format, format)
	}
	if err != nil || r.ID == "" || !slices.Contains(stages, r.Stage) {
		return nil, fmt.Errorf("the ConfigMap kube-system/%s is damaged; "+
			"delete it, and if a rotation was under way, run `hyperkube node rotate` for the same keys again", objectName)
	}
	return r, nil
}

// store fails with a conflict if another has changed the ConfigMap since it was read.
func (r *Rotation) store(ctx context.Context, admin *kube.Client) error {
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	configMaps := admin.ConfigMaps(metav1.NamespaceSystem)
	object := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: objectName, ResourceVersion: r.version}, Data: map[string]string{dataKey: string(data)},
	}
	if r.version == "" {
		object, err = configMaps.Create(ctx, object, metav1.CreateOptions{})
	} else {
		object, err = configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	if err == nil {
		r.version = object.ResourceVersion
	}
	return err
}

// UnderWay reports whether there is a rotation, and it has not finished.
func (r *Rotation) UnderWay() bool { return r != nil && r.Stage != Finished }

// Has reports whether the rotation replaces this target.
func (r *Rotation) Has(target Target) bool { return slices.Contains(r.Targets, target) }

// Names lists the targets, as the command takes them.
func (r *Rotation) Names() string {
	var names []string
	for _, target := range r.Targets {
		names = append(names, string(target))
	}
	return strings.Join(names, " ")
}

// Busy returns the refusal for something that must wait for the rotation.
func (r *Rotation) Busy() error {
	return fmt.Errorf("a rotation of %s is under way; wait for it with `hyperkube node rotate`", r.Names())
}

func (r *Rotation) turn() string { return r.ID + "/" + string(r.Stage) }

func (r *Rotation) secretsKeyName() string { return "hyperkube-" + r.ID }

func isControlPlane(node corev1.Node) bool {
	return metav1.HasLabel(node.ObjectMeta, kube.ControlPlaneLabel)
}

// needs reports whether the stage changes anything on a node.
func (r *Rotation) needs(node corev1.Node) bool {
	switch r.Stage {
	case Renew:
		return r.Has(CA) || r.Has(ServiceAccountKey)
	case Sign:
		return isControlPlane(node)
	}
	return isControlPlane(node) || r.Has(CA)
}

// due returns the nodes that the stage waits for now. Control planes restart their servers one at a time.
func (r *Rotation) due(nodes []corev1.Node) (due []corev1.Node) {
	pending := slices.DeleteFunc(slices.Clone(nodes), func(node corev1.Node) bool {
		return !r.needs(node) || node.Annotations[DoneAnnotation] == r.turn()
	})
	hasTurn := func(node corev1.Node) bool { return node.Annotations[TurnAnnotation] == r.turn() }
	slices.SortFunc(pending, func(a, b corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	taken := slices.ContainsFunc(pending, func(node corev1.Node) bool { return isControlPlane(node) && hasTurn(node) })
	for _, node := range pending {
		if !r.restartsServers(node) || hasTurn(node) {
			due = append(due, node)
		} else if !taken {
			due, taken = append(due, node), true
		}
	}
	return due
}

func (r *Rotation) restartsServers(node corev1.Node) bool {
	return isControlPlane(node) && r.Stage != Renew
}

// Progress says in one line how far a rotation that is under way has come, and what it waits for.
func (r *Rotation) Progress(nodes []corev1.Node) string {
	line := fmt.Sprintf("stage %d of %d, %s", slices.Index(stages, r.Stage)+1, len(stageWords), stageWords[r.Stage])
	due := r.due(nodes)
	if leader := leaderOf(nodes); leader != nil && kube.NotReady(leader) != nil {
		// Nobody else gives turns, or notes what is in the way.
		due = []corev1.Node{*leader}
	} else if r.Waiting != "" {
		return line + ": " + r.Waiting
	}
	const most = 5
	var names []string
	for _, node := range due {
		if kube.NotReady(&node) != nil {
			return fmt.Sprintf("%s: waiting for %s, which is not Ready; start it, or if it is gone, run `hyperkube node remove %[2]s`", line, node.Name)
		}
		names = append(names, node.Name)
	}
	switch {
	case len(names) == 0:
		return line + ": every node has done its part"
	case len(names) > most:
		names = append(names[:most], fmt.Sprintf("%d more", len(names)-most))
	}
	return line + ": waiting for " + strings.Join(names, ", ")
}

// leaderOf returns the control plane whose monitor moves a rotation on. It needs no election: no stage ends while one is down.
func leaderOf(nodes []corev1.Node) (leader *corev1.Node) {
	for i, node := range nodes {
		if isControlPlane(node) && (leader == nil || node.Name < leader.Name) {
			leader = &nodes[i]
		}
	}
	return leader
}

func annotate(ctx context.Context, client *kube.Client, node string, key, value string) error {
	patch, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{key: value}}})
	if err != nil {
		return err
	}
	return client.Nodes().Merge(ctx, node, string(patch))
}
