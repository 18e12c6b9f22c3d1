package manifest

import (
	"encoding/json"
	"maps"
	"slices"
)

// ImageUse is an image that an object's pods need.
type ImageUse struct {
	Image      string `json:"image"`
	PullPolicy string `json:"imagePullPolicy"`
}

// Images returns the images of the pod specs in an object. It looks at any depth, so it also finds those
// of a custom resource that embeds a pod template.
func (o Object) Images() []ImageUse {
	if o.Kind == "CustomResourceDefinition" {
		return nil
	}
	return imagesIn(o.JSON, 0)
}

// deepestPodSpec is well below a CronJob's, and bounds the work on a hostile manifest.
const deepestPodSpec = 12

func imagesIn(value json.RawMessage, depth int) (uses []ImageUse) {
	var pod struct {
		Containers, InitContainers []ImageUse
		Volumes                    []struct {
			Image struct{ Reference, PullPolicy string }
		}
	}
	var fields map[string]json.RawMessage
	var items []json.RawMessage
	switch {
	case depth > deepestPodSpec:
	case json.Unmarshal(value, &pod) == nil && len(pod.Containers) > 0:
		uses = slices.Concat(pod.InitContainers, pod.Containers)
		for _, volume := range pod.Volumes {
			uses = append(uses, ImageUse{volume.Image.Reference, volume.Image.PullPolicy})
		}
		return slices.DeleteFunc(uses, func(use ImageUse) bool { return use.Image == "" })
	case json.Unmarshal(value, &fields) == nil:
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			items = append(items, fields[name])
		}
	default:
		_ = json.Unmarshal(value, &items) // Anything but a list has no items.
	}
	for _, item := range items {
		uses = append(uses, imagesIn(item, depth+1)...)
	}
	return uses
}
