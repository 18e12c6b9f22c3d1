package site

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site/edits"
)

// cluster applies manifests in layers: the add-ons, and over them the site's files in the order of their names.
// Each layer has a field manager of its own, so a file may be partial. Each is applied with the values
// of the layers above it, so no field ever has the wrong value, even for a moment.
type cluster struct {
	m     *machine.Machine
	store edits.Store
}

func withCluster(m *machine.Machine, node string, do func(cluster) error) error {
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		return do(cluster{m, edits.Store{Client: admin, Node: node, Now: m.Clock.Now}})
	})
}

// layer is one of the site's files, as the cluster stores it.
type layer struct {
	// name is its path below /etc/kubernetes.
	name    string
	objects []manifest.Object
}

// StoredName returns the name by which the cluster knows a file.
func StoredName(file string) string { return strings.TrimPrefix(file, component.ConfigDir+"/") }

// manager returns the file's field manager. The API server takes up to 128 printable bytes.
func (l layer) manager() string {
	const prefix = kube.FieldManager + "/"
	if len(prefix+l.name) > 128 || strings.ContainsFunc(l.name, func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsPrint(r) }) {
		return prefix + edits.Digest([]byte(l.name))
	}
	return prefix + l.name
}

// layers returns the site's files that are in force, sorted.
func (c cluster) layers(ctx context.Context) (layers []layer, err error) {
	index, err := c.store.Index(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(index.Files)) {
		if path.Dir(name) != StoredName(AddonDir) {
			continue
		}
		// A text that is lost is its own file's problem, and must not hold up the others.
		text, err := c.store.Text(ctx, index.Files[name])
		if err != nil && !errors.Is(err, edits.ErrLost) {
			return nil, err
		}
		// Only a text that decodes is stored.
		if objects, _ := manifest.Decode(text); len(objects) > 0 {
			layers = append(layers, layer{name, objects})
		}
	}
	return layers, nil
}

// sameObject allows for a namespace that is left out, and for one on a kind that has none.
func sameObject(a, b manifest.Object) bool {
	group := func(o manifest.Object) string { return path.Dir(o.APIVersion) }
	return a.Kind == b.Kind && a.Name == b.Name && group(a) == group(b) &&
		(a.Namespace == b.Namespace || a.Namespace == "" || b.Namespace == "")
}

// sharedWith returns the objects that a layer also names.
func sharedWith(objects []manifest.Object, layers ...layer) []manifest.Object {
	return slices.DeleteFunc(slices.Clone(objects), func(o manifest.Object) bool {
		return !slices.ContainsFunc(layers, func(l layer) bool {
			return slices.ContainsFunc(l.objects, func(other manifest.Object) bool { return sameObject(o, other) })
		})
	})
}

// owners is an object in the cluster, with who owns which of its fields.
type owners struct {
	manifest.Object
	fields map[string]fieldSet
}

// kubectl returns the objects that it prints, if it was asked to.
func (c cluster) kubectl(ctx context.Context, objects []object, args ...string) ([]owners, error) {
	// One document each: kubectl checks the items of a List itself, and refuses a partial one.
	var documents bytes.Buffer
	for _, o := range objects {
		if err := json.NewEncoder(&documents).Encode(o); err != nil {
			return nil, err
		}
	}
	printed, runErr := kube.KubectlOn(ctx, c.m, pki.AdminKubeconfig(c.m), documents.Bytes(), args...)
	if !slices.Contains(args, printOwners[0]) {
		return nil, runErr
	}
	live, err := manifest.Decode([]byte(printed))
	var found []owners
	for _, o := range live {
		var meta metav1.PartialObjectMetadata
		err = errors.Join(err, json.Unmarshal(o.JSON, &meta))
		fields := map[string]fieldSet{}
		for _, entry := range meta.ManagedFields {
			if entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == "" && entry.FieldsV1 != nil {
				var set fieldSet
				raw, _ := json.Marshal(entry.FieldsV1) // It was decoded from JSON.
				err = errors.Join(err, json.Unmarshal(raw, &set))
				fields[entry.Manager] = set
			}
		}
		found = append(found, owners{o, fields})
	}
	return found, errors.Join(runErr, err)
}

var printOwners = []string{"--output=json", "--show-managed-fields"}

// namesOnly returns just enough of each object to name it.
func namesOnly(objects ...manifest.Object) (named []object) {
	for _, o := range objects {
		meta := object{"name": o.Name}
		if o.Namespace != "" {
			meta["namespace"] = o.Namespace
		}
		named = append(named, object{"apiVersion": o.APIVersion, "kind": o.Kind, "metadata": meta})
	}
	return named
}

// live returns those of the objects that the cluster has.
func (c cluster) live(ctx context.Context, objects []manifest.Object) ([]owners, error) {
	live, err := c.kubectl(ctx, namesOnly(objects...), append([]string{"get", "--ignore-not-found"}, printOwners...)...)
	// A kind that these very objects define has no objects yet. kubectl prints the others all the same.
	if err != nil && !strings.Contains(err.Error(), "no matches for kind") {
		return nil, err
	}
	return live, nil
}

// withOverrides returns the objects with the values that the layers above them set.
func (c cluster) withOverrides(ctx context.Context, objects []manifest.Object, above []layer) (result []object, err error) {
	var live []owners
	if shared := sharedWith(objects, above...); len(shared) > 0 {
		if live, err = c.live(ctx, shared); err != nil {
			return nil, err
		}
	}
	for _, o := range objects {
		base, err := decodeObject(o)
		if err != nil {
			return nil, err
		}
		if at := slices.IndexFunc(live, func(l owners) bool { return isLive(o, l.Object) }); at >= 0 {
			if err := live[at].overlay(base, above); err != nil {
				return nil, err
			}
		}
		result = append(result, base)
	}
	return result, nil
}

// isLive reports whether a manifest's object is this one of the cluster's.
func isLive(o, live manifest.Object) bool {
	return sameObject(o, live) && (o.Namespace != "" || live.Namespace == "" || live.Namespace == metav1.NamespaceDefault)
}

func (live owners) overlay(base object, above []layer) error {
	for _, l := range above {
		for _, o := range l.objects {
			if owned := live.fields[l.manager()]; len(owned) > 0 && isLive(o, live.Object) {
				winner, err := decodeObject(o)
				if err != nil {
					return err
				}
				owned.overlay(base, winner)
			}
		}
	}
	return nil
}

// applyAddon applies or diffs objects of an add-on's.
func (c cluster) applyAddon(ctx context.Context, verb string, objects []manifest.Object, site []layer) error {
	merged, err := c.withOverrides(ctx, objects, site)
	if err == nil && len(merged) > 0 {
		_, err = c.kubectl(ctx, merged, kube.ServerSide(verb, kube.FieldManager)...)
	}
	for _, l := range site {
		objects = slices.Concat(objects, l.objects)
	}
	return withoutSecrets(err, objects)
}

// applyLayer applies or diffs the file at this position.
func (c cluster) applyLayer(ctx context.Context, verb string, site []layer, at int) (err error) {
	l := site[at]
	defer func() { err = withoutSecrets(err, l.objects) }()
	merged, err := c.withOverrides(ctx, l.objects, site[at+1:])
	if err != nil {
		return err
	}
	args := kube.ServerSide(verb, l.manager())
	if verb == "apply" {
		args = append(args, printOwners...)
	}
	live, err := c.kubectl(ctx, merged, args...)
	// An earlier release applied the site's files as the release's manager. While that owns a field too, taking
	// the field out of the file would not remove it. To apply no field gives them up, and the file keeps them all.
	var inherited []manifest.Object
	for _, o := range live {
		if old := o.fields[kube.FieldManager]; len(old) > 0 && old.within(o.fields[l.manager()]) {
			inherited = append(inherited, o.Object)
		}
	}
	if len(inherited) > 0 {
		_, releaseErr := c.kubectl(ctx, namesOnly(inherited...), kube.ServerSide("apply", kube.FieldManager)...)
		return errors.Join(err, releaseErr)
	}
	return err
}

// quotedValue is how the API server quotes a value of the wrong type, such as a number for a password.
var quotedValue = regexp.MustCompile(`&value\.valueUnstructured\{Value:.*\}`)

// withoutSecrets makes kubectl's error fit for a log.
func withoutSecrets(err error, objects []manifest.Object) error {
	if err == nil {
		return nil
	}
	if text := manifest.HideSecrets(quotedValue.ReplaceAllString(err.Error(), "another type"), objects); text != err.Error() {
		return errors.New(text)
	}
	return err
}

// addonObjects returns the objects in one of the files that set-up writes for the add-ons.
func addonObjects(m *machine.Machine, file string) ([]manifest.Object, error) {
	text, err := m.ReadFile(file)
	if err != nil {
		return nil, err
	}
	objects, err := manifest.Decode(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return objects, nil
}
