package diff

import (
	"bytes"
	"encoding/json"
	"fmt"

	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
)

// addonDir is where a release folder has the add-ons. They are compared from release.json, which every release has.
const addonDir = "manifests/addons/"

func (r *Report) compareAddons(before, after side) error {
	manifests := func(s side) map[string]string {
		return table(s.Addons, func(a releaseinfo.Addon) (string, string) { return a.Name, a.Manifest })
	}
	was, is := manifests(before), manifests(after)
	for _, name := range keys(was, is) {
		if was[name] == is[name] {
			continue
		}
		secrets := secretValues{}
		oldText, err := secrets.hiddenIn(was[name], false)
		if err != nil {
			return fmt.Errorf("%s: add-on %s: %w", before.dir, name, err)
		}
		newText, err := secrets.hiddenIn(is[name], true)
		if err != nil {
			return fmt.Errorf("%s: add-on %s: %w", after.dir, name, err)
		}
		if bytes.Equal(oldText, newText) {
			newText = append(newText, "# Only comments or formatting changed.\n"...)
		}
		r.Files = append(r.Files, fileChange(addonDir+name+".yaml", oldText, newText))
	}
	return nil
}

// secretValues holds the values of the old add-on's Secrets, by namespace, name and key.
type secretValues map[[3]string]string

// hiddenIn writes an add-on's objects again, with no Secret's values. The old add-on goes first, so that
// the new one can show which values changed.
func (old secretValues) hiddenIn(text string, isNew bool) (hidden []byte, err error) {
	objects, err := manifest.Decode([]byte(text))
	if err != nil {
		return nil, err
	}
	for _, object := range objects {
		document, err := object.YAML()
		if object.IsSecret() {
			document, err = old.hide(object, isNew)
		}
		if err != nil {
			return nil, err
		}
		hidden = append(append(hidden, "---\n"...), document...)
	}
	return hidden, nil
}

func (old secretValues) hide(object manifest.Object, isNew bool) ([]byte, error) {
	var secret struct {
		APIVersion string `json:"apiVersion"`
		Kind       string `json:"kind"`
		Type       string `json:"type,omitempty"`
		Immutable  bool   `json:"immutable,omitempty"`
		Metadata   struct {
			Name      string                     `json:"name"`
			Namespace string                     `json:"namespace,omitempty"`
			Labels    map[string]json.RawMessage `json:"labels,omitempty"`
			// kubectl keeps a copy of the values in an annotation.
			Annotations map[string]json.RawMessage `json:"annotations,omitempty"`
		} `json:"metadata"`
		Data       map[string]json.RawMessage `json:"data,omitempty"`
		StringData map[string]json.RawMessage `json:"stringData,omitempty"`
	}
	if err := json.Unmarshal(object.JSON, &secret); err != nil {
		return nil, err
	}
	for field, values := range map[string]map[string]json.RawMessage{
		"data": secret.Data, "stringData": secret.StringData, "annotations": secret.Metadata.Annotations,
	} {
		for key, value := range values {
			id := [3]string{object.Namespace, object.Name, field + "/" + key}
			values[key] = json.RawMessage(`"(hidden)"`)
			if was, had := old[id]; !isNew {
				old[id] = string(value)
			} else if had && was != string(value) {
				values[key] = json.RawMessage(`"(hidden, changed)"`)
			}
		}
	}
	return yaml.Marshal(secret)
}
