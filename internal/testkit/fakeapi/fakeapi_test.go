package fakeapi

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

func configMap(name string, data map[string]string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Data: data}
}

func second[T any](_ T, err error) error { return err }

func TestWritesAreCheckedAsARealServerWould(t *testing.T) {
	ctx, api := t.Context(), For(t, configMap("a", nil))
	client := api.Client()
	maps, stale := client.ConfigMaps("default"), configMap("a", nil)
	api.Get(stale)
	api.Put(configMap("a", map[string]string{"k": "v"}))
	other := configMap("a", nil)
	other.UID = "another"
	large := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Data: map[string][]byte{"k": make([]byte, corev1.MaxSecretSize+1)}}
	create := metav1.CreateOptions{}
	for name, c := range map[string]struct {
		err error
		is  func(error) bool
	}{
		"a taken name":    {second(maps.Create(ctx, configMap("a", nil), create)), apierrors.IsAlreadyExists},
		"a bad name":      {second(maps.Create(ctx, configMap("A", nil), create)), apierrors.IsInvalid},
		"no namespace":    {second(client.Pods("x").Create(ctx, Pod("x", "a", ""), create)), apierrors.IsNotFound},
		"a stale version": {second(maps.Update(ctx, stale, metav1.UpdateOptions{})), apierrors.IsConflict},
		"a missing one":   {maps.Merge(ctx, "b", "{}"), apierrors.IsNotFound},
		"a bad label":     {maps.Merge(ctx, "a", `{"metadata":{"labels":{"a":"b c"}}}`), apierrors.IsInvalid},
		"another UID":     {client.RemoveObject(ctx, other), apierrors.IsConflict},
		"a large Secret":  {second(client.Secrets("default").Create(ctx, large, create)), apierrors.IsInvalid},
	} {
		if !c.is(c.err) {
			t.Errorf("%s: %v", name, c.err)
		}
	}
}

func TestOnlyTheSubresourceWritesTheStatus(t *testing.T) {
	api, pod := For(t, Pod("default", "a", "n")), Pod("default", "a", "n")
	pods := api.Client().Pods("default")
	pod.Status.Phase = corev1.PodFailed
	if got, err := pods.Update(t.Context(), pod, metav1.UpdateOptions{}); err != nil || got.Status.Phase != corev1.PodRunning {
		t.Errorf("an update left %s: %v", got.Status.Phase, err)
	}
	if got, err := pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}); err != nil || got.Status.Phase != corev1.PodFailed {
		t.Errorf("an update of the status left %s: %v", got.Status.Phase, err)
	}
}

func TestApplyRemovesOnlyItsOwnFields(t *testing.T) {
	ctx, api := t.Context(), For(t)
	client, got, again := api.Client(), configMap("a", nil), configMap("a", nil)
	for _, err := range []error{
		client.ApplyObject(ctx, configMap("a", map[string]string{"old": "1", "kept": "1"})),
		client.ConfigMaps("default").Merge(ctx, "a", `{"data":{"theirs":"1"}}`),
		client.ApplyObject(ctx, configMap("a", map[string]string{"kept": "2"})),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	if api.Get(got); fmt.Sprint(got.Data) != "map[kept:2 theirs:1]" {
		t.Errorf("it holds %v", got.Data)
	}
	if err := client.ApplyObject(ctx, configMap("a", map[string]string{"kept": "2"})); err != nil || !api.Get(again) || again.ResourceVersion != got.ResourceVersion {
		t.Errorf("an apply that changes nothing made version %s of %s: %v", again.ResourceVersion, got.ResourceVersion, err)
	}
	patch := []byte(`{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":{"kept":"3"}}`)
	if _, err := client.ConfigMaps("default").Patch(ctx, "a", types.ApplyPatchType, patch, metav1.PatchOptions{FieldManager: "other"}); !apierrors.IsConflict(err) {
		t.Errorf("another manager took a field: %v", err)
	}
}

func TestListsAndWatchesSelect(t *testing.T) {
	ctx, api := t.Context(), For(t, Pod("x", "a", "one"), Pod("x", "b", "two"), Pod("x", "c", "one"), Pod("y", "d", "one"))
	api.PageSize = 1
	pods, options := api.Client().Pods("x"), metav1.ListOptions{FieldSelector: "spec.nodeName=one"}
	names, version, err := pods.Names(ctx, options)
	if err != nil || !slices.Equal(names, []string{"a", "c"}) || len(api.Requests()) != 2 {
		t.Fatalf("listed %v in %d requests: %v", names, len(api.Requests()), err)
	}
	api.Put(Pod("x", "b", "two", "10.0.0.1"), Pod("x", "a", "two"), Pod("x", "e", "one"))
	options.ResourceVersion = version
	watcher, err := pods.Watch(ctx, options)
	if err != nil {
		t.Fatal(err)
	}
	defer watcher.Stop()
	for _, want := range []string{"DELETED a", "ADDED e"} {
		if event := <-watcher.ResultChan(); string(event.Type)+" "+event.Object.(*corev1.Pod).Name != want {
			t.Errorf("got %v, want %s", event, want)
		}
	}
	api.Compact()
	if err := pods.AwaitChange(ctx, options, time.Hour, watch.Modified); err != nil {
		t.Errorf("an expired version should end the wait: %v", err)
	}
}

type failures []string

func (f *failures) Errorf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

func TestWhatIsNotModelledFailsTheTest(t *testing.T) {
	var failed failures
	ctx, client := t.Context(), For(&failed, configMap("a", nil)).Client()
	for want, err := range map[string]error{
		"this path":     second(client.Raw(ctx, "/apis/example.test/v1/things")),
		"selecting by":  second(client.Nodes().All(ctx, metav1.ListOptions{FieldSelector: "spec.colour=red"})),
		"unknown field": client.ConfigMaps("default").Merge(ctx, "a", `{"date":{"a":"b"}}`),
	} {
		if err == nil || !strings.Contains(strings.Join(failed, "\n"), want) {
			t.Errorf("%s: the error is %v, and the failures are %q", want, err, failed)
		}
	}
}
