package agent

import (
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"hyperpack/internal/node/kube"
)

// kept is what stays in memory of an object: its key, and the little that is needed of it, or nil.
type kept[T any] struct {
	metav1.ObjectMeta
	value *T
}

type store[T any] struct{ cache.Store }

// inform follows a resource, and calls changed when what trim keeps of an object does. A heartbeat wakes nobody.
func inform[O kube.Object, T any](c *cluster, source cache.ListerWatcher, kind O, trim func(O) *T, changed func()) store[T] {
	objects, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source,
		ObjectType:    kind,
		Transform: func(item any) (any, error) {
			whole, ok := item.(O)
			if !ok {
				return item, nil // It is already trimmed.
			}
			key := metav1.ObjectMeta{Namespace: whole.GetNamespace(), Name: whole.GetName(), ResourceVersion: whole.GetResourceVersion()}
			return &kept[T]{key, trim(whole)}, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(any) { changed() }, DeleteFunc: func(any) { changed() },
			UpdateFunc: func(old, now any) {
				if !reflect.DeepEqual(old.(*kept[T]).value, now.(*kept[T]).value) {
					changed()
				}
			},
		},
	})
	c.informers = append(c.informers, informer)
	return store[T]{objects}
}

func (s store[T]) list() (values []*T) {
	for _, item := range s.List() {
		if value := item.(*kept[T]).value; value != nil {
			values = append(values, value)
		}
	}
	return values
}

func (s store[T]) get(key string) *T {
	if item, exists, _ := s.GetByKey(key); exists {
		return item.(*kept[T]).value
	}
	return nil
}
