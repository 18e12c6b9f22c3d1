package kube

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/pager"
)

// Object is any API object.
type Object = interface {
	metav1.Object
	runtime.Object
}

// Pointer is *T, where T is an API type.
type Pointer[T any] interface {
	*T
	Object
}

// Resource is client-go's typed client (Get, Create, Update, UpdateStatus, Patch, Delete, Watch), with some shorthands.
type Resource[T any, P Pointer[T]] struct {
	*gentype.ClientWithList[P, runtime.Object]
	client *Client
}

// Of returns the client for a type of the Scheme. The namespace "" stands for all, or for none.
func Of[T any, P Pointer[T]](c *Client, namespace string) Resource[T, P] {
	kind := KindOf(P(new(T)))
	newList := func() runtime.Object { return must(Scheme().New(kind.GroupVersion().WithKind(kind.Kind + "List"))) }
	return Resource[T, P]{gentype.NewClientWithList(ResourceOf(kind).Resource, c.REST(kind.GroupVersion()),
		runtime.NewParameterCodec(Scheme()), namespace, func() P { return new(T) }, newList), c}
}

// Find returns an object, or nil if it does not exist.
func (r Resource[T, P]) Find(ctx context.Context, name string) (P, error) {
	object, err := r.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return object, nil
}

// Merge changes an object by a strategic merge patch.
func (r Resource[T, P]) Merge(ctx context.Context, name, patch string) error {
	_, err := r.Patch(ctx, name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// Remove deletes an object, if it exists.
func (r Resource[T, P]) Remove(ctx context.Context, name string) error {
	return IgnoreNotFound(r.Delete(ctx, name, metav1.DeleteOptions{}))
}

// All returns the objects that the options select, read a page at a time.
func (r Resource[T, P]) All(ctx context.Context, options metav1.ListOptions) ([]T, error) {
	items, _, err := r.Snapshot(ctx, options)
	return items, err
}

// Snapshot is All with the list's resource version, for AwaitChange.
func (r Resource[T, P]) Snapshot(ctx context.Context, options metav1.ListOptions) (items []T, version string, err error) {
	version, err = eachItem(ctx, r.List, options, func(item runtime.Object) { items = append(items, *item.(P)) })
	return items, version, err
}

// Metadata returns the client that reads only the objects' metadata.
func (r Resource[T, P]) Metadata() metadata.ResourceInterface {
	return r.client.Metadata().Resource(ResourceOf(KindOf(P(new(T))))).Namespace(r.GetNamespace())
}

// AllMetadata is Snapshot for objects whose content is large or not needed.
func (r Resource[T, P]) AllMetadata(ctx context.Context, options metav1.ListOptions) (items []metav1.ObjectMeta, version string, err error) {
	client := r.Metadata()
	list := func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return client.List(ctx, options)
	}
	version, err = eachItem(ctx, list, options, func(item runtime.Object) {
		items = append(items, item.(*metav1.PartialObjectMetadata).ObjectMeta)
	})
	return items, version, err
}

// Names returns the sorted names of the objects that the options select, and the list's resource version.
func (r Resource[T, P]) Names(ctx context.Context, options metav1.ListOptions) (names []string, version string, err error) {
	items, version, err := r.AllMetadata(ctx, options)
	for _, item := range items {
		names = append(names, item.Name)
	}
	slices.Sort(names)
	return names, version, err
}

func eachItem(ctx context.Context, page pager.ListPageFunc, options metav1.ListOptions, do func(runtime.Object)) (version string, err error) {
	list, _, err := pager.New(page).List(ctx, options)
	if err != nil {
		return "", err
	}
	return list.(metav1.ListInterface).GetResourceVersion(), meta.EachListItem(list, func(item runtime.Object) error {
		do(item)
		return nil
	})
}

// AwaitChange returns when a selected object has changed since options.ResourceVersion, or after limit.
// If any event types are given, only those count. It also returns if that version is too old: list again.
func (r Resource[T, P]) AwaitChange(ctx context.Context, options metav1.ListOptions, limit time.Duration, only ...watch.EventType) error {
	return AwaitChange(ctx, r.Metadata(), options, limit, only...)
}

// AwaitChange is Resource.AwaitChange for any resource.
func AwaitChange(ctx context.Context, client metadata.ResourceInterface, options metav1.ListOptions, limit time.Duration, only ...watch.EventType) error {
	// The server ends the watch. The deadline is for a server that has gone.
	ctx, cancel := context.WithTimeout(ctx, 2*limit)
	defer cancel()
	options.TimeoutSeconds = new(max(1, int64(limit.Seconds())))
	watcher, err := client.Watch(ctx, options)
	if err != nil {
		return err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			if err := apierrors.FromObject(event.Object); !apierrors.IsResourceExpired(err) {
				return err
			}
			return nil
		}
		if len(only) == 0 || slices.Contains(only, event.Type) {
			return nil
		}
	}
	return ctx.Err()
}

// ListWatch returns the source for an informer on the objects that the selectors of these options match.
func (r Resource[T, P]) ListWatch(selectors metav1.ListOptions) *cache.ListWatch {
	narrow := func(options metav1.ListOptions) metav1.ListOptions {
		options.LabelSelector, options.FieldSelector = selectors.LabelSelector, selectors.FieldSelector
		return options
	}
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			return r.List(ctx, narrow(options))
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return r.Watch(ctx, narrow(options))
		},
	}
}
