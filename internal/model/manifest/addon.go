package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

// MaxAddonSize is the most that one add-on's manifest may hold. A CNI with its CRDs has under 2 MiB.
const MaxAddonSize = 4 << 20

// Object is one Kubernetes object of a manifest.
type Object struct {
	APIVersion, Kind, Name string
	// Namespace is empty where the manifest names none.
	Namespace string
	JSON      []byte
}

// YAML returns the object as one YAML document.
func (o Object) YAML() ([]byte, error) { return jsonToYAML(o.JSON) }

// Addon is an add-on's manifest, split by how its objects get into a cluster.
type Addon struct {
	// Pods run as static pods.
	Pods []Object
	// Applied go to the API server.
	Applied []Object
}

// ParseAddon reads an add-on's manifest, and refuses a Pod that a kubelet would not run from a file.
func ParseAddon(name, text string) (*Addon, error) {
	if len(validation.IsDNS1123Label(strings.ReplaceAll(strings.ToLower(name), "_", "-"))) > 0 {
		return nil, fmt.Errorf(`add-on %q: its name becomes a file's, so use up to 63 letters, digits, "-" and "_"`, name)
	}
	objects, err := Objects(text)
	if err != nil {
		return nil, fmt.Errorf("add-on %s: %w", name, err)
	}
	var addon Addon
	for _, object := range objects {
		if object.Kind != "Pod" {
			addon.Applied = append(addon.Applied, object)
			continue
		}
		if slices.ContainsFunc(addon.Pods, func(other Object) bool { return other.Name == object.Name }) {
			return nil, fmt.Errorf("add-on %s: two Pods are named %s; rename one", name, object.Name)
		}
		if err := checkStaticPod(object); err != nil {
			return nil, fmt.Errorf("add-on %s: Pod %s: %w", name, object.Name, err)
		}
		addon.Pods = append(addon.Pods, object)
	}
	return &addon, nil
}

// Objects returns the objects in YAML documents or JSON, with the items of a list in its place.
func Objects(text string) ([]Object, error) {
	if len(text) > MaxAddonSize {
		return nil, fmt.Errorf("the manifest is larger than %d MiB; split it", MaxAddonSize>>20)
	}
	var objects []Object
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.TrimPrefix(text, "\ufeff"))))
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = yaml.YAMLToJSONStrict(document)
		}
		if err == nil && !bytes.Equal(document, []byte("null")) {
			objects, err = appendObject(objects, document, metav1.TypeMeta{})
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
	if len(objects) == 0 {
		return nil, errors.New("the manifest holds no Kubernetes object")
	}
	return objects, nil
}

// Decode reads a manifest as leniently as kubectl does. One that holds only comments has no objects.
func Decode(data []byte) ([]Object, error) {
	text := transform.NewReader(bytes.NewReader(data), unicode.BOMOverride(unicode.UTF8.NewDecoder()))
	var objects []Object
	for decoder, number := utilyaml.NewYAMLOrJSONDecoder(text, 4096), 1; ; number++ {
		var document json.RawMessage
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil && len(document) > 0 && string(document) != "null" {
			objects, err = appendObject(objects, document, metav1.TypeMeta{})
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// appendObject appends an object, or the items of a list. An object that has no type is given the implied one,
// since the API server leaves it out of the items of a typed list such as a ConfigMapList.
func appendObject(objects []Object, document []byte, implied metav1.TypeMeta) ([]Object, error) {
	var head struct {
		metav1.TypeMeta
		Metadata struct {
			Name      string `json:"name"`
			Namespace string `json:"namespace"`
		} `json:"metadata"`
		Items []json.RawMessage `json:"items"`
	}
	err := strictjson.UnmarshalCaseSensitivePreserveInts(document, &head)
	// A custom resource's kind may end in List too.
	if kind, isList := strings.CutSuffix(head.Kind, "List"); err == nil && isList &&
		(kind == "" || head.Items != nil || head.Metadata.Name == "") {
		for _, item := range head.Items {
			if objects, err = appendObject(objects, item, metav1.TypeMeta{APIVersion: head.APIVersion, Kind: kind}); err != nil {
				return nil, err
			}
		}
		return objects, nil
	}
	if err == nil && head.TypeMeta == (metav1.TypeMeta{}) && head.Metadata.Name != "" {
		head.TypeMeta = implied
		document, err = withType(document, implied)
	}
	if err != nil || head.APIVersion == "" || head.Kind == "" || head.Metadata.Name == "" {
		return nil, errors.New("this is not a Kubernetes object; each needs apiVersion, kind and metadata.name")
	}
	return append(objects, Object{
		APIVersion: head.APIVersion, Kind: head.Kind, Name: head.Metadata.Name, Namespace: head.Metadata.Namespace, JSON: document,
	}), nil
}

func withType(document []byte, meta metav1.TypeMeta) ([]byte, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(document, &fields); err != nil {
		return nil, err
	}
	// A string always encodes.
	fields["apiVersion"], _ = json.Marshal(meta.APIVersion)
	fields["kind"], _ = json.Marshal(meta.Kind)
	return json.Marshal(fields)
}

func checkStaticPod(object Object) error {
	var pod corev1.Pod
	unknown, err := strictjson.UnmarshalStrict(object.JSON, &pod)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return err
	}
	switch {
	case pod.APIVersion != "v1":
		return fmt.Errorf("apiVersion is %q; write v1", pod.APIVersion)
	case len(validation.IsDNS1123Subdomain(pod.Name)) > 0 || len(pod.Name) > 150:
		return errors.New(`its name must be up to 150 lower-case letters, digits, "-" and "."`)
	case len(pod.Spec.Containers) == 0:
		return errors.New("it has no containers")
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == "" || container.Image == "" {
			return errors.New("each container needs a name and an image")
		}
	}
	if kind := apiReference(pod.Spec); kind != "" {
		return fmt.Errorf("it uses a %s, which a static pod cannot; use a hostPath, or make it a DaemonSet", kind)
	}
	return nil
}

// apiReference returns the kind of an API object that the pod depends on, if there is one.
func apiReference(spec corev1.PodSpec) string {
	const configOrSecret = "ConfigMap or Secret"
	switch {
	case spec.ServiceAccountName != "" || spec.DeprecatedServiceAccount != "":
		return "ServiceAccount"
	case len(spec.ImagePullSecrets) > 0:
		return "Secret"
	case len(spec.ResourceClaims) > 0:
		return "ResourceClaim"
	}
	for _, volume := range spec.Volumes {
		switch {
		case volume.ConfigMap != nil || volume.Secret != nil:
			return configOrSecret
		case volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil || volume.CSI != nil:
			return "PersistentVolumeClaim or CSI driver"
		case volume.Projected != nil &&
			slices.ContainsFunc(volume.Projected.Sources, func(p corev1.VolumeProjection) bool {
				return p.DownwardAPI == nil
			}):
			return "projected API object"
		}
	}
	fromAPI := func(v corev1.EnvVar) bool {
		return v.ValueFrom != nil && (v.ValueFrom.ConfigMapKeyRef != nil || v.ValueFrom.SecretKeyRef != nil)
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if len(container.EnvFrom) > 0 || slices.ContainsFunc(container.Env, fromAPI) {
			return configOrSecret
		}
	}
	return ""
}
