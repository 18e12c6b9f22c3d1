package render

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
)

func (n *node) addAddons(plan *Plan) error {
	var known []string
	for _, addon := range n.release.Addons {
		known = append(known, addon.Name)
	}
	for _, name := range n.settings.Addons {
		if !namesAddon(known, name) {
			hint := "it has none, so list the manifest under the spec's addons"
			if len(known) > 0 {
				hint = suggest.Hint(name, known)
			}
			return fmt.Errorf("KUBE_ADDONS: release %s has no add-on %q; %s", n.release.Tag, name, hint)
		}
	}
	for _, addon := range n.release.Addons {
		if !namesAddon(n.settings.Addons, addon.Name) {
			continue
		}
		files, err := addonFiles(addon)
		if err != nil {
			return err
		}
		for _, file := range files {
			if file.Kind == Objects && !n.settings.ControlPlane {
				// The release's default reaches the control planes too.
				if defaults, err := n.release.KubeEnv.Parse("", nil); err != nil || !namesAddon(defaults.Addons, addon.Name) {
					plan.Warnings = append(plan.Warnings, fmt.Sprintf("add-on %s has objects other than Pods, "+
						"which only a control-plane node applies; name it in KUBE_ADDONS there too", addon.Name))
				}
				continue
			}
			plan.add(file, "This is the add-on "+addon.Name+" of the release's spec. To remove it, take it out of KUBE_ADDONS.")
		}
	}
	return nil
}

func namesAddon(names []string, addon string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(name, addon) })
}

// addonFiles returns a file for each Pod, since a kubelet reads one from each, and one for the rest.
func addonFiles(addon releaseinfo.Addon) ([]File, error) {
	parsed, err := manifest.ParseAddon(addon.Name, addon.Manifest)
	if err != nil {
		return nil, err
	}
	var files []File
	for _, pod := range parsed.Pods {
		name := "addon-" + addon.Name
		if len(parsed.Pods) > 1 {
			name += "." + pod.Name
		}
		data, err := pod.YAML()
		if err != nil {
			return nil, err
		}
		files = append(files, File{Path: component.ManifestDir + "/" + name + ".yaml", Mode: 0o600, Data: data, Kind: StaticPod})
	}
	var documents []byte
	for _, object := range parsed.Applied {
		data, err := object.YAML()
		if err != nil {
			return nil, err
		}
		documents = append(append(documents, "---\n"...), data...)
	}
	if documents != nil {
		files = append(files, File{Path: component.AddonDir + "/" + addon.Name + ".yaml", Mode: 0o600, Data: documents, Kind: Objects})
	}
	return files, nil
}
