package charts

import (
	"regexp"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

var stableVersion = regexp.MustCompile(`^v[0-9]+$`)

// capabilities describes a new cluster that has these further APIs. Helm's own default also claims
// every alpha and beta API, and names no kinds, so charts would take other branches than on a node.
func capabilities(kubernetes string, more []string) (*common.Capabilities, error) {
	version, err := common.ParseKubeVersion(kubernetes)
	if err != nil {
		return nil, err
	}
	caps := common.DefaultCapabilities.Copy()
	caps.KubeVersion = *version
	caps.APIVersions = append(common.VersionSet{"apiregistration.k8s.io/v1", "apiregistration.k8s.io/v1/APIService"}, more...)
	for kind := range scheme.Scheme.AllKnownTypes() {
		if stableVersion.MatchString(kind.Version) {
			caps.APIVersions = append(caps.APIVersions, kind.GroupVersion().String(), kind.GroupVersion().String()+"/"+kind.Kind)
		}
	}
	return caps, nil
}

var documentStart = regexp.MustCompile(`(?m)^---`)

// definedAPIs returns GROUP/VERSION and GROUP/VERSION/KIND for each CRD in YAML documents.
func definedAPIs(manifests string) (apis []string) {
	const kind = "CustomResourceDefinition"
	for _, document := range documentStart.Split(manifests, -1) {
		var crd struct {
			Kind string
			Spec struct {
				Group    string
				Names    struct{ Kind string }
				Versions []struct{ Name string }
			}
		}
		if !strings.Contains(document, kind) || yaml.Unmarshal([]byte(document), &crd) != nil || crd.Kind != kind {
			continue
		}
		for _, version := range crd.Spec.Versions {
			apis = append(apis, crd.Spec.Group+"/"+version.Name, crd.Spec.Group+"/"+version.Name+"/"+crd.Spec.Names.Kind)
		}
	}
	return apis
}
