package report

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// A chart can put a site's value anywhere, and in any form: cut, joined, encoded or hashed. No search finds all of
// those. So an object keeps only the values of the fields that are listed here, and the names of the others.
var (
	shownMetadata = strings.Fields(`name namespace generation creationTimestamp deletionTimestamp finalizers ownerReferences`)
	shownFields   = strings.Fields(`name namespace kind apiVersion type key optional image imageID imagePullPolicy replicas
		port containerPort targetPort nodePort protocol clusterIP podIP hostIP nodeName serviceAccountName restartPolicy
		priorityClassName hostNetwork cpu memory storage ephemeral-storage accessModes storageClassName volumeName claimName secretName
		mountPath readOnly runAsUser runAsGroup runAsNonRoot fsGroup privileged operator effect
		initialDelaySeconds periodSeconds timeoutSeconds failureThreshold backoffLimit suspend
		app.kubernetes.io/name app.kubernetes.io/instance app.kubernetes.io/component app.kubernetes.io/version`)
	// freeForm are the fields whose own keys a chart chooses, so that a key such as "name" says nothing about its value.
	freeForm = strings.Fields(`data binaryData annotations parameters volumeAttributes options nodeSelector`)
	// ownGroup matches Kubernetes' API groups. In any other, a field may mean anything.
	ownGroup = regexp.MustCompile(`^(|apps|batch|policy|autoscaling|(networking|storage|scheduling|rbac\.authorization)\.k8s\.io)$`)
)

const notShown = "[not shown]"

// outline returns an object without the values that a site may have given it. What stays passes through clean.
func outline(object unstructured.Unstructured, clean func(string) string) map[string]any {
	kept := map[string]any{"apiVersion": object.GetAPIVersion(), "kind": object.GetKind()}
	metadata, _ := object.Object["metadata"].(map[string]any)
	shown := map[string]any{}
	for _, key := range shownMetadata {
		if value, has := metadata[key]; has {
			shown[key] = mask(value, key, func(string) bool { return true }, clean)
		}
	}
	listed := func(key string) bool { return slices.Contains(shownFields, key) }
	if labels, has := metadata["labels"]; has {
		shown["labels"] = mask(labels, "", func(key string) bool { return strings.HasPrefix(key, "app.kubernetes.io/") && listed(key) }, clean)
	}
	kept["metadata"] = shown

	own := ownGroup.MatchString(object.GroupVersionKind().Group)
	for key, value := range object.Object {
		switch {
		case kept[key] != nil:
		case key == "status" && own:
			// Kubernetes writes this. Its messages are treated as a log's lines are.
			kept[key] = mask(value, key, func(string) bool { return true }, clean)
		case key == "status":
			inCondition := strings.Fields("type status phase reason message lastTransitionTime observedGeneration")
			kept[key] = mask(value, key, func(key string) bool { return slices.Contains(inCondition, key) }, clean)
		case own:
			kept[key] = mask(value, key, listed, clean)
		}
	}
	return kept
}

// mask returns a copy of the value of a field, which keeps a string or a number only if its own field is shown.
func mask(value any, field string, shown func(field string) bool, clean func(string) string) any {
	if slices.Contains(freeForm, field) {
		shown = func(string) bool { return false }
	}
	switch value := value.(type) {
	case map[string]any:
		masked := map[string]any{}
		for key, each := range value {
			masked[clean(key)] = mask(each, key, shown, clean)
		}
		return masked
	case []any:
		masked := make([]any, len(value))
		for i, each := range value {
			masked[i] = mask(each, field, shown, clean)
		}
		return masked
	case string:
		if shown(field) {
			return clean(value)
		}
	default:
		if value == nil || shown(field) {
			return value
		}
	}
	return notShown
}
