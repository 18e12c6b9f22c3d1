// Package chartimages finds the images that a rendered chart uses. The build carries them, and a node
// checks that a site's values ask for no other.
package chartimages

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// The limits on what is searched.
const (
	// MaxSize is far above the largest public charts, whose CRDs take about 5 MiB.
	MaxSize  = 64 << 20
	maxDepth = 64
)

// Use is one place where an object names an image, or seems to.
type Use struct {
	// Written is the text as the object has it.
	Written string
	// Name is what a runtime looks up: in full, and with the digest alone if there is one. It is
	// empty if a container's image is not a valid name.
	Name string
	// Required says that a container or an image volume uses it. Any other use is a guess, or is in a
	// hook that only `helm test` runs.
	Required bool
	// InTest says that it is in such a hook.
	InTest bool
	// AlwaysPulled says that the kubelet asks the registry even if the node has the image.
	AlwaysPulled bool
	// Object is the kind and the name: Deployment shop.
	Object string
}

// Find returns the uses in YAML documents, such as `helm template` prints, without repeats.
// It reads no Secret, so that nothing from one is printed or sent to a registry.
func Find(manifests []byte) ([]Use, error) {
	if len(manifests) > MaxSize {
		return nil, fmt.Errorf("the manifests are larger than the limit of %d MiB", MaxSize>>20)
	}
	f := finder{seen: map[Use]bool{}}
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifests)))
	for number := 1; ; number++ {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return f.uses, nil
		}
		var object map[string]any
		if err == nil {
			err = yaml.Unmarshal(document, &object)
		}
		if err == nil {
			f.searchObject(object, 0)
			err = f.err
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// finder walks objects of any kind, so it has no types to decode them into.
type finder struct {
	uses []Use
	seen map[Use]bool
	err  error
	// object names the object that is being searched. inTest says that it is a test, and inText that it is only text in another.
	object         string
	inTest, inText bool
}

func (f *finder) add(use Use) {
	use.Object, use.InTest, use.Required = f.object, f.inTest, use.Required && !f.inTest && !f.inText
	if !f.seen[use] {
		f.seen[use], f.uses = true, append(f.uses, use)
	}
}

// at returns the value at a path of keys, or the zero value.
func at[T any](value any, keys ...string) T {
	for _, key := range keys {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	found, _ := value.(T)
	return found
}

func (f *finder) searchObject(object any, depth int) {
	kind := at[string](object, "kind")
	f.object = strings.TrimSpace(kind + " " + at[string](object, "metadata", "name"))
	hooks := strings.Fields(strings.ReplaceAll(at[string](object, "metadata", "annotations", "helm.sh/hook"), ",", " "))
	f.inTest = len(hooks) > 0 && !slices.ContainsFunc(hooks, func(hook string) bool { return !strings.HasPrefix(hook, "test") })
	switch items := at[[]any](object, "items"); {
	case kind == "Secret":
	case kind == "CustomResourceDefinition":
		f.searchDefaults("", object, depth)
	case strings.HasSuffix(kind, "List") && items != nil && depth < maxDepth:
		for _, item := range items {
			f.searchObject(item, depth+1)
		}
	default:
		f.search("", object, depth)
	}
}

// searchDefaults looks at the default values in a schema, and not at the examples in its descriptions.
func (f *finder) searchDefaults(key string, value any, depth int) {
	if depth > maxDepth {
		return
	}
	for _, item := range at[[]any](value) {
		f.searchDefaults(key, item, depth+1)
	}
	fields := at[map[string]any](value)
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		if name == "default" {
			f.search(key, fields[name], 0)
		} else {
			f.searchDefaults(name, fields[name], depth+1)
		}
	}
}

// search looks at a value. key is the name that it goes by: its field, its variable or its flag.
func (f *finder) search(key string, value any, depth int) {
	if depth > maxDepth {
		f.err = fmt.Errorf("%s is nested more than %d levels deep", f.object, maxDepth)
		return
	}
	switch value := value.(type) {
	case string:
		f.searchText(key, value, depth)
	case []any:
		name := key
		for _, item := range value {
			if key == "containers" || key == "initContainers" || key == "ephemeralContainers" {
				item = f.takeImage(item, "image", "imagePullPolicy")
			} else if fields, ok := item.(map[string]any); ok && key == "volumes" {
				fields["image"] = f.takeImage(fields["image"], "reference", "pullPolicy")
			}
			f.search(name, item, depth+1)
			// A flag names the argument after it.
			if name = key; strings.HasPrefix(at[string](item), "-") && !strings.ContainsAny(at[string](item), "= \n") {
				name = at[string](item)
			}
		}
	case map[string]any:
		if at[string](value, "kind") == "Secret" {
			return
		}
		f.takeParts(key, value)
		for _, name := range slices.Sorted(maps.Keys(value)) {
			if variable := at[string](value, "name"); name == "value" && variable != "" {
				f.search(variable, value[name], depth+1)
			} else {
				f.search(name, value[name], depth+1)
			}
		}
	}
}

// takeImage notes the image of a container or a volume, and returns the rest of it.
func (f *finder) takeImage(value any, imageKey, policyKey string) any {
	written := at[string](value, imageKey)
	if written == "" {
		return value
	}
	name := Normalize(written)
	f.add(Use{Written: written, Name: name, Required: true, AlwaysPulled: alwaysPulled(written, at[string](value, policyKey))})
	delete(at[map[string]any](value), imageKey)
	return value
}

// takeParts notes an image that a custom resource gives in fields: {image, version} or {registry, repository, tag}.
func (f *finder) takeParts(key string, fields map[string]any) {
	repositoryKey := "image"
	if at[string](fields, repositoryKey) == "" && namesImage(key) {
		repositoryKey = "repository"
	}
	written := at[string](fields, repositoryKey)
	if written == "" {
		return
	}
	if !hasVersion(written) {
		for _, prefix := range []string{"repository", "registry"} {
			if part := at[string](fields, prefix); part != "" && prefix != repositoryKey {
				written = part + "/" + written
			}
		}
		for _, part := range [][2]string{{"@", "digest"}, {":", "tag"}, {":", "version"}} {
			if version := at[string](fields, part[1]); version != "" {
				written += part[0] + version
				break
			}
		}
	}
	policy := at[string](fields, "imagePullPolicy") + at[string](fields, "pullPolicy")
	if f.guess(written, true, policy) {
		delete(fields, repositoryKey)
	}
}
