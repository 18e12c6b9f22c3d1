package report

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/manifest"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
)

const (
	productLimit = 2 * time.Minute
	logLines     = 200
	logBytes     = 128 << 10
	// mostPods is for each release. Pods that are not ready come first.
	mostPods = 50
)

// madeKinds are those that controllers make for a release's objects, each after those that can own it.
var madeKinds = []schema.GroupVersionKind{
	{Group: "apps", Version: "v1", Kind: "Deployment"}, {Group: "apps", Version: "v1", Kind: "StatefulSet"},
	{Group: "apps", Version: "v1", Kind: "DaemonSet"}, {Group: "apps", Version: "v1", Kind: "ReplicaSet"},
	{Group: "batch", Version: "v1", Kind: "Job"}, {Version: "v1", Kind: "Pod"}, {Version: "v1", Kind: "PersistentVolumeClaim"},
}

// product gathers what the cluster knows of the product's releases.
type product struct {
	admin *kube.Client
	hide  func(string) string
	texts map[string]string
	// secrets are those of the releases' namespaces. A chart may have made up a password, which is then no site's value.
	secrets []manifest.Object
	renamed int
}

// addAll has nothing to add on a worker, which may not read the product's objects.
func (p *product) addAll(ctx context.Context, m *machine.Machine) error {
	ctx, cancel := context.WithTimeout(ctx, productLimit)
	defer cancel()
	releases, err := charts.Releases(ctx, m)
	if len(releases) == 0 {
		return err
	}
	return kube.As(m, pki.AdminKubeconfig(m), func(admin *kube.Client) error {
		p.admin = admin
		for _, release := range releases {
			err = errors.Join(err, p.add(ctx, release))
		}
		return err
	})
}

// add gathers one release. It adds nothing if it cannot read the Secrets that it has to hide.
func (p *product) add(ctx context.Context, release charts.Release) error {
	namespaces := map[string]bool{release.Namespace: true}
	var objects []unstructured.Unstructured
	var listing strings.Builder
	for _, ref := range release.Objects {
		if ref.Kind == "Secret" && ref.APIVersion == "v1" {
			namespaces[ref.Namespace] = true
		} else if object, err := p.get(ctx, ref); err != nil {
			fmt.Fprintf(&listing, "# %s %s: %v\n", ref.Kind, ref.Name, err)
		} else {
			objects, namespaces[cmp.Or(object.GetNamespace(), release.Namespace)] = append(objects, *object), true
		}
	}
	var events []corev1.Event
	for _, namespace := range slices.Sorted(maps.Keys(namespaces)) {
		if err := p.learnSecrets(ctx, namespace); err != nil {
			return err
		}
		var err error
		if objects, err = p.addOwned(ctx, namespace, objects); err != nil {
			return err
		}
		more, err := p.admin.Events(namespace).All(ctx, metav1.ListOptions{})
		if events = append(events, more...); err != nil {
			return err
		}
	}
	dir := "product/" + release.Name + "/"
	var pods []corev1.Pod
	for _, object := range objects {
		var pod corev1.Pod
		if object.GetKind() == "Pod" && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) == nil {
			pods = append(pods, pod)
		}
		text, _ := yaml.Marshal(outline(object, p.clean)) // It was decoded from JSON.
		listing.WriteString("---\n" + string(text))
	}
	p.texts[dir+"objects.yaml"], p.texts[dir+"events.txt"] = listing.String(), eventLines(events, objects)
	slices.SortStableFunc(pods, func(a, b corev1.Pod) int { return cmp.Compare(unready(b), unready(a)) })
	for _, pod := range pods[:min(len(pods), mostPods)] {
		p.addLogs(ctx, dir+"logs/", pod)
	}
	return nil
}

func (p *product) clean(text string) string { return manifest.HideSecrets(p.hide(text), p.secrets) }

// cleanName hides a value in the name of a pod's log. A number keeps two such names apart.
func (p *product) cleanName(name string) string {
	dir, file := path.Split(name)
	if cleaned := p.clean(file); cleaned != file && strings.HasPrefix(dir, "product/") {
		p.renamed++
		return fmt.Sprintf("%s%d_%s", dir, p.renamed, strings.ReplaceAll(cleaned, "/", "_"))
	}
	return name
}

func (p *product) get(ctx context.Context, ref charts.Ref) (*unstructured.Unstructured, error) {
	kind := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	resource, namespace := kube.ResourceOf(kind), ref.Namespace
	if !kube.Scheme().Recognizes(kind) {
		// A custom resource may have any plural. Without an answer, the usual one is tried.
		if served, found := p.admin.Discover(ctx, kind); found {
			resource.Resource = served.Name
		}
	}
	object, err := p.admin.Dynamic().Resource(resource).Namespace(namespace).Get(ctx, ref.Name, metav1.GetOptions{})
	if err != nil {
		// A Ref has a namespace even if its kind has none.
		if object, err := p.admin.Dynamic().Resource(resource).Get(ctx, ref.Name, metav1.GetOptions{}); err == nil {
			return object, nil
		}
	}
	return object, err
}

func (p *product) learnSecrets(ctx context.Context, namespace string) error {
	secrets, err := p.admin.Secrets(namespace).All(ctx, metav1.ListOptions{FieldSelector: "type!=helm.sh/release.v1"})
	for _, secret := range secrets {
		// A log has a file's lines apart.
		for key, value := range maps.Clone(secret.Data) {
			for i, line := range strings.Split(string(value), "\n") {
				secret.Data[fmt.Sprint(key, "/", i)] = []byte(line)
			}
		}
		data, _ := json.Marshal(secret) // It was decoded from the API.
		p.secrets = append(p.secrets, manifest.Object{APIVersion: "v1", Kind: "Secret", JSON: data})
	}
	return err
}

// addOwned adds the namespace's objects that were made for those given, and the claims of their pods.
func (p *product) addOwned(ctx context.Context, namespace string, objects []unstructured.Unstructured) ([]unstructured.Unstructured, error) {
	have, claims := map[types.UID]bool{}, map[string]bool{}
	for _, object := range objects {
		have[object.GetUID()] = true
	}
	for _, kind := range madeKinds {
		list, err := p.admin.Dynamic().Resource(kube.ResourceOf(kind)).Namespace(namespace).List(ctx, metav1.ListOptions{})
		if err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			owned := slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return have[owner.UID] })
			if !have[object.GetUID()] && (owned || kind.Kind == "PersistentVolumeClaim" && claims[object.GetName()]) {
				objects, have[object.GetUID()] = append(objects, object), true
			}
			var pod corev1.Pod
			if kind.Kind == "Pod" && have[object.GetUID()] && runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &pod) == nil {
				for _, volume := range pod.Spec.Volumes {
					if volume.PersistentVolumeClaim != nil {
						claims[volume.PersistentVolumeClaim.ClaimName] = true
					}
				}
			}
		}
	}
	return objects, nil
}

// eventLines goes by the start of a name, so that it has the events of pods that are gone, as after a failed version.
func eventLines(events []corev1.Event, objects []unstructured.Unstructured) string {
	var lines []string
	for _, event := range events {
		about := event.InvolvedObject
		if slices.ContainsFunc(objects, func(o unstructured.Unstructured) bool { return strings.HasPrefix(about.Name+"-", o.GetName()+"-") }) {
			at := cmp.Or(event.LastTimestamp.Time, event.EventTime.Time).UTC().Format(time.RFC3339)
			lines = append(lines, fmt.Sprintf("%s %s %s/%s %s (x%d): %s\n",
				at, event.Type, about.Kind, about.Name, event.Reason, max(event.Count, 1), event.Message))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}

func unready(pod corev1.Pod) int {
	ready := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	if pod.Status.Phase == corev1.PodSucceeded || slices.ContainsFunc(pod.Status.Conditions, ready) {
		return 0
	}
	return 1
}

func (p *product) addLogs(ctx context.Context, dir string, pod corev1.Pod) {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		for suffix, previous := range map[string]bool{".log": false, ".previous.log": true} {
			if previous && c.RestartCount == 0 {
				continue
			}
			p.texts[dir+pod.Namespace+"_"+pod.Name+"_"+c.Name+suffix] = output(ctx, func(ctx context.Context) (string, error) {
				result := p.admin.REST(corev1.SchemeGroupVersion).Get().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("log").
					Param("container", c.Name).Param("previous", fmt.Sprint(previous)).
					Param("tailLines", fmt.Sprint(logLines)).Param("limitBytes", fmt.Sprint(logBytes)).Do(ctx)
				log, _ := result.Raw()
				if err := result.Error(); err != nil {
					return "", err
				} else if len(log) >= logBytes {
					// Half a line could be half a secret, which would not be recognised.
					log = log[:bytes.LastIndexByte(log, '\n')+1]
				}
				return string(log), nil
			})
		}
	}
}
