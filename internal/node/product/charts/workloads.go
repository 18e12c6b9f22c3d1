package charts

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Ref names an object. Its namespace is the release's unless its manifest has one, even for a kind that has none.
type Ref struct{ APIVersion, Kind, Namespace, Name string }

func (r Ref) String() string { return r.Kind + " " + r.Namespace + "/" + r.Name }

func refsIn(manifests, namespace string) (refs []Ref) {
	for _, o := range objectsIn(manifests) {
		refs = append(refs, Ref{o.APIVersion, o.Kind, cmp.Or(o.Namespace, namespace), o.Name})
	}
	return refs
}

// refsOf returns the objects of the latest revision of each release, without its hooks.
func (c *cluster) refsOf(ctx context.Context, releases ...release) (refs []Ref, err error) {
	for _, r := range releases {
		h, err := c.history(ctx, r)
		if err != nil {
			return nil, err
		}
		if last := h.last(); last.number > 0 && last.status != uninstalled {
			read, err := c.content(ctx, r, last)
			if err != nil {
				return nil, err
			}
			refs = append(refs, refsIn(read.Manifest, r.Namespace)...)
		}
	}
	return refs, nil
}

// workload is how one object with pods stands.
type workload struct {
	Ref
	// unready says why it is not ready, and is empty if it is. hopeless says that waiting will not help.
	unready  string
	hopeless bool
	// pods are those of its present template. stuck are older ones that keep a StatefulSet from replacing them.
	pods, stuck []corev1.Pod
}

const missing = "it does not exist"

// namespace holds the objects that workloads are judged by.
type namespace struct {
	pods         []corev1.Pod
	deployments  []appsv1.Deployment
	replicaSets  []metav1.ObjectMeta
	statefulSets []appsv1.StatefulSet
	daemonSets   []appsv1.DaemonSet
	jobs         []batchv1.Job
}

func (c *cluster) readNamespace(ctx context.Context, name string) (n namespace, err error) {
	all := metav1.ListOptions{}
	// The controllers are read first, so that their pods are at least as new as their statuses.
	if n.deployments, err = c.api.Deployments(name).All(ctx, all); err != nil {
		return n, err
	}
	if n.statefulSets, err = c.api.StatefulSets(name).All(ctx, all); err != nil {
		return n, err
	}
	if n.daemonSets, err = c.api.DaemonSets(name).All(ctx, all); err != nil {
		return n, err
	}
	if n.jobs, err = c.api.Jobs(name).All(ctx, all); err != nil {
		return n, err
	}
	if n.replicaSets, _, err = c.api.ReplicaSets(name).AllMetadata(ctx, all); err != nil {
		return n, err
	}
	n.pods, err = c.api.Pods(name).All(ctx, all)
	return n, err
}

// workloads returns those among the objects, and those that an operator has made for one of them.
func (c *cluster) workloads(ctx context.Context, refs []Ref) (found []workload, err error) {
	var read []string
	for _, ref := range refs {
		if !slices.Contains(read, ref.Namespace) {
			n, err := c.readNamespace(ctx, ref.Namespace)
			if err != nil {
				return nil, err
			}
			read, found = append(read, ref.Namespace), append(found, n.workloads(refs)...)
		}
	}
	for _, ref := range refs {
		// A Job or a Pod that has finished may have been cleared away.
		if ref.APIVersion == "apps/v1" && slices.Contains([]string{"Deployment", "StatefulSet", "DaemonSet"}, ref.Kind) &&
			!slices.ContainsFunc(found, func(w workload) bool { return w.Ref == ref }) {
			found = append(found, workload{Ref: ref, unready: missing, hopeless: true})
		}
	}
	return found, nil
}

func (n namespace) workloads(refs []Ref) (found []workload) {
	add := func(apiVersion, kind string, meta metav1.ObjectMeta, w workload) {
		w.Ref = Ref{apiVersion, kind, meta.Namespace, meta.Name}
		operated := apiVersion == "apps/v1" && slices.ContainsFunc(meta.OwnerReferences, func(owner metav1.OwnerReference) bool {
			return slices.Contains(refs, Ref{owner.APIVersion, owner.Kind, meta.Namespace, owner.Name})
		})
		if operated || slices.Contains(refs, w.Ref) {
			found = append(found, w)
		}
	}
	for _, o := range n.deployments {
		add("apps/v1", "Deployment", o.ObjectMeta, n.deployment(&o))
	}
	for _, o := range n.statefulSets {
		add("apps/v1", "StatefulSet", o.ObjectMeta, n.statefulSet(&o))
	}
	for _, o := range n.daemonSets {
		add("apps/v1", "DaemonSet", o.ObjectMeta, n.daemonSet(&o))
	}
	for _, o := range n.jobs {
		add("batch/v1", "Job", o.ObjectMeta, n.job(&o))
	}
	for _, o := range n.pods {
		w := workload{}
		if o.Status.Phase != corev1.PodSucceeded {
			w.pods, w.hopeless = []corev1.Pod{o}, o.Status.Phase == corev1.PodFailed
			w.count(1)
		}
		add("v1", "Pod", o.ObjectMeta, w)
	}
	return found
}

const notObserved = "its controller has not seen the change yet"

func (n namespace) deployment(d *appsv1.Deployment) (w workload) {
	if d.Status.ObservedGeneration < d.Generation {
		return workload{unready: notObserved}
	}
	const revision = "deployment.kubernetes.io/revision"
	for _, set := range n.replicaSets {
		if metav1.IsControlledBy(&set, d) && set.Annotations[revision] == d.Annotations[revision] {
			w.pods = n.podsOf(&set)
		}
	}
	if w.count(ptr.Deref(d.Spec.Replicas, 1)); w.unready == "" && d.Status.Replicas > d.Status.UpdatedReplicas {
		w.unready = "pods of the version before it still run"
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && w.unready != "" {
			w.unready += ": " + condition.Message
		}
	}
	return w
}

func (n namespace) statefulSet(s *appsv1.StatefulSet) (w workload) {
	if s.Status.ObservedGeneration < s.Generation {
		return workload{unready: notObserved}
	}
	strategy := s.Spec.UpdateStrategy
	keepsOld := strategy.Type == appsv1.OnDeleteStatefulSetStrategyType ||
		strategy.RollingUpdate != nil && ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0
	for _, pod := range n.podsOf(s) {
		if keepsOld || pod.Labels[appsv1.StatefulSetRevisionLabel] == s.Status.UpdateRevision {
			w.pods = append(w.pods, pod)
		} else if !isReady(&pod) {
			w.stuck = append(w.stuck, pod)
		}
	}
	w.count(ptr.Deref(s.Spec.Replicas, 1))
	return w
}

func (n namespace) daemonSet(d *appsv1.DaemonSet) (w workload) {
	if d.Status.ObservedGeneration < d.Generation {
		return workload{unready: notObserved}
	}
	w.pods = slices.DeleteFunc(n.podsOf(d), func(pod corev1.Pod) bool {
		return d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType &&
			pod.Labels["pod-template-generation"] != d.Annotations[appsv1.DeprecatedTemplateGeneration]
	})
	w.count(d.Status.DesiredNumberScheduled)
	return w
}

// job counts only once it has failed, since it may rightly run for hours, and try again.
func (n namespace) job(j *batchv1.Job) workload {
	for _, condition := range j.Status.Conditions {
		if condition.Type == batchv1.JobFailed && condition.Status == corev1.ConditionTrue {
			failed := slices.DeleteFunc(slices.Clone(n.pods), func(pod corev1.Pod) bool { return !metav1.IsControlledBy(&pod, j) })
			return workload{unready: "it has failed: " + condition.Message, hopeless: true, pods: failed}
		}
	}
	return workload{}
}

// podsOf leaves out pods that are being deleted, and those that an eviction or a shutdown has ended.
func (n namespace) podsOf(owner metav1.Object) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(n.pods), func(pod corev1.Pod) bool {
		return !metav1.IsControlledBy(&pod, owner) || pod.DeletionTimestamp != nil ||
			pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
	})
}

func (w *workload) count(want int32) {
	if ready := w.readyPods(); ready < int(want) {
		w.unready = fmt.Sprintf("%d of %d pods are ready", ready, want)
	}
}

func (w *workload) readyPods() (count int) {
	for _, pod := range w.pods {
		if isReady(&pod) {
			count++
		}
	}
	return count
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}
