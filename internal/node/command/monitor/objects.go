package monitor

import (
	"context"
	"fmt"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// settingsName is that of the ConfigMap with the cluster's settings.
const settingsName = "hyperkube"

// collection is one watch: a resource in a namespace.
type collection struct {
	state.ObjectName
	kubeconfig string
	// describe returns what matters of an object, or "".
	describe func(*metav1.ObjectMeta) string
}

// watchObjects watches these objects and the Nodes, with one watch for each resource and namespace, until stop is called.
func (r *reconciler) watchObjects(ctx context.Context, watching *sync.WaitGroup, objects []state.ObjectName) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	node, _ := state.ReadIfAny(r.m)
	if node == nil {
		return stop
	}
	for _, c := range collections(r.m, node, objects) {
		watching.Go(func() { r.watch(ctx, c) })
	}
	return stop
}

func collections(m *machine.Machine, node *state.Node, objects []state.ObjectName) []collection {
	nodes := collection{
		ObjectName: state.ObjectName{Version: corev1.SchemeGroupVersion.Version, Resource: "nodes", Name: node.Name},
		kubeconfig: component.KubeletKubeconfig,
		describe: func(object *metav1.ObjectMeta) string {
			if object.Name == node.Name {
				return object.ResourceVersion
			}
			return fmt.Sprint(object.UID, object.Labels)
		},
	}
	if !node.ControlPlane {
		return []collection{nodes}
	}
	// Whether the API server can verify kubelets depends on every Node.
	nodes.Name, nodes.kubeconfig = "", pki.AdminKubeconfig(m)
	all, names := []collection{nodes}, map[state.ObjectName]map[string]bool{}
	for _, object := range objects {
		key := object
		if key.Name = ""; names[key] == nil {
			ours := map[string]bool{}
			names[key] = ours
			all = append(all, collection{key, nodes.kubeconfig, func(found *metav1.ObjectMeta) string {
				switch {
				case !ours[found.Name]:
					return ""
				case key.Group == rbacv1.GroupName, key.Resource == "configmaps" && isReadBySetUp(found):
					return found.ResourceVersion
				}
				// Controllers keep changing the rest, and set-up leaves such edits alone.
				return string(found.UID) + found.Annotations[builtin.DigestAnnotation]
			}})
		}
		names[key][object.Name] = true
	}
	return all
}

func isReadBySetUp(configMap *metav1.ObjectMeta) bool {
	return configMap.Namespace == metav1.NamespacePublic || configMap.Namespace == metav1.NamespaceSystem && configMap.Name == settingsName
}

// watch lists a collection again after each change, after a pause.
func (r *reconciler) watch(ctx context.Context, c collection) {
	var options metav1.ListOptions
	if c.Name != "" {
		options.FieldSelector = "metadata.name=" + c.Name
	}
	for {
		err := kube.As(r.m, c.kubeconfig, func(client *kube.Client) error {
			resource := client.Metadata().Resource(c.GroupVersionResource()).Namespace(c.Namespace)
			list, err := machine.Ask(ctx, func(ctx context.Context) (*metav1.PartialObjectMetadataList, error) {
				return resource.List(ctx, options)
			})
			if err != nil {
				return err
			}
			var text strings.Builder
			for i := range list.Items {
				if described := c.describe(&list.Items[i].ObjectMeta); described != "" {
					fmt.Fprintln(&text, list.Items[i].Name, described)
				}
			}
			r.events.set(c.String(), text.String())
			from := options
			from.ResourceVersion = list.ResourceVersion
			return kube.AwaitChange(ctx, resource, from, slowTimer)
		})
		if err != nil && ctx.Err() == nil {
			// So the API server's return is an event too.
			r.events.set(c.String(), "no answer")
		}
		if r.m.Clock.Sleep(ctx, r.pause()) != nil {
			return
		}
	}
}
