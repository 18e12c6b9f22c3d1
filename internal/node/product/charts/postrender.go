package charts

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/distribution/reference"
	yaml "go.yaml.in/yaml/v3"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/product/site/edits"
)

// imagesAnnotation, on a pod template, makes the pods again when another image comes under the same name.
const imagesAnnotation = "hyperkube/images"

// keptKinds hold data, or take it with them when they are deleted.
var keptKinds = []string{"PersistentVolumeClaim", "PersistentVolume", "CustomResourceDefinition", "Namespace"}

// PostRender copies a chart's manifests and hooks, changed so that no upgrade deletes data and no pod needs a registry.
func PostRender(from *releaseinfo.Release, chart string, in io.Reader, out io.Writer) error {
	i := slices.IndexFunc(from.Charts, func(c releaseinfo.Chart) bool { return c.Name == chart })
	if i < 0 {
		return fmt.Errorf("%s has no chart %q", from.Name(), chart)
	}
	// Helm takes no output for a failure, though a chart may have only CRDs.
	if _, err := io.WriteString(out, "# Post-rendered by hyperkube.\n"); err != nil {
		return err
	}
	p := postRenderer{carriedImages(from), from.Charts[i].SkippedImages}
	for decoder := yaml.NewDecoder(in); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		p.object(document.Content[0])
		quoteFragile(&document)
		text, err := yaml.Marshal(&document)
		if err == nil {
			_, err = fmt.Fprintf(out, "---\n%s", text)
		}
		if err != nil {
			return err
		}
	}
}

// quoteFragile puts double quotes around the strings that the YAML library writes wrongly as blocks: it adds line
// breaks to a folded one, and misstates the indent of one that starts with white space. Helm writes them again after us.
func quoteFragile(node *yaml.Node) {
	startsBlank := strings.TrimLeftFunc(node.Value, unicode.IsSpace) != node.Value
	if node.Style&yaml.FoldedStyle != 0 || startsBlank {
		node.Style = node.Style&yaml.TaggedStyle | yaml.DoubleQuotedStyle
	}
	for _, child := range node.Content {
		quoteFragile(child)
	}
}

type postRenderer struct {
	carried map[string]string
	// pulled names the images that the spec leaves to a registry.
	pulled []string
}

func (p postRenderer) object(o *yaml.Node) {
	kind, isHook := field(o, "kind").Value, field(o, "metadata", "annotations", "helm.sh/hook").Value != ""
	annotate := func(name, value string) { set(o, value, "metadata", "annotations", name) }
	switch {
	case slices.Contains(keptKinds, kind):
		annotate("helm.sh/resource-policy", "keep")
		if isHook {
			// With no policy, Helm deletes a hook before it runs it again. This one matches no event.
			annotate("helm.sh/hook-delete-policy", "never")
		}
		return
	case isHook && (kind == "Job" || kind == "Pod"):
		annotate("helm.sh/hook-output-log-policy", "hook-failed")
	case kind == "StatefulSet":
		for _, when := range []string{"whenDeleted", "whenScaled"} {
			if policy := field(o, "spec", "persistentVolumeClaimRetentionPolicy", when); policy.Value == "Delete" {
				policy.Value = "Retain"
			}
		}
	}
	ids := p.pullPolicies(o, false)
	if len(ids) > 0 && field(o, "apiVersion").Value == "apps/v1" {
		set(o, edits.Digest([]byte(strings.Join(ids, " "))), "spec", "template", "metadata", "annotations", imagesAnnotation)
	}
}

// pullPolicies has each image in a node taken from the runtime if it is there. It returns the IDs of those that are carried.
func (p postRenderer) pullPolicies(node *yaml.Node, isContainer bool) (ids []string) {
	image, policy := field(node, "image").Value, "imagePullPolicy"
	if volume := field(node, "reference").Value; volume != "" && isContainer {
		image, policy = volume, "pullPolicy"
	}
	if name := fullName(image); image != "" && !slices.Contains(p.pulled, name) {
		// A custom resource may have no field for a policy, so one is added only to a container or an image volume.
		if now := field(node, policy).Value; now == "Always" || now == "" && isContainer && isLatest(image) {
			set(node, "IfNotPresent", policy)
		}
		if id := p.carried[name]; id != "" {
			ids = append(ids, id)
		}
	}
	for i, child := range node.Content {
		holdsImages := isContainer && node.Kind == yaml.SequenceNode
		if node.Kind == yaml.MappingNode && i%2 == 1 {
			holdsImages = slices.Contains([]string{"containers", "initContainers", "image"}, node.Content[i-1].Value)
		}
		ids = append(ids, p.pullPolicies(child, holdsImages)...)
	}
	return ids
}

// isLatest reports whether the API server would give this image the policy Always.
func isLatest(image string) bool {
	name, _, pinned := strings.Cut(image, "@")
	return strings.HasSuffix(name, ":latest") || !pinned && strings.HasSuffix(fullName(name), ":latest")
}

// fullName spells an image as a runtime looks it up.
func fullName(image string) string {
	if parsed, err := reference.ParseDockerRef(image); err == nil {
		return parsed.String()
	}
	return image
}

// field returns the node at a path of keys, or an empty one.
func field(node *yaml.Node, path ...string) *yaml.Node {
	if node.Alias != nil {
		node = node.Alias
	}
	if len(path) == 0 {
		return node
	}
	for i := 0; node.Kind == yaml.MappingNode && i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == path[0] {
			return field(node.Content[i+1], path[1:]...)
		}
	}
	return &yaml.Node{}
}

// set puts a string at a path of keys, and makes the maps on the way.
func set(node *yaml.Node, value string, path ...string) {
	if len(path) == 0 {
		*node = yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Style: yaml.DoubleQuotedStyle, Value: value, Anchor: node.Anchor}
		return
	}
	if node.Kind != yaml.MappingNode {
		*node = yaml.Node{Kind: yaml.MappingNode, Anchor: node.Anchor}
	}
	child := field(node, path[0])
	if child.Kind == 0 {
		node.Content = append(node.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: path[0]}, child)
	}
	set(child, value, path[1:]...)
}
