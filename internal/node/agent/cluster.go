package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"hyperpack/internal/node/netpolicy"
	"hyperpack/internal/node/netroute"
)

// cluster is the agent's copy of what it needs from the API.
type cluster struct {
	nodes      store[netroute.Node]
	pods       store[netpolicy.Pod]
	policies   store[netpolicy.Policy]
	namespaces store[namespace]

	informers []cache.Controller
	// failure is that of the latest request to fail.
	failure atomic.Pointer[error]
}

type namespace struct {
	name   string
	labels labels.Set
}

func newCluster(api *rest.Config, policy bool, wakeRoutes, wakeRules func()) (*cluster, error) {
	c := &cluster{}
	core, coreErr := c.client(api, "/api", corev1.SchemeGroupVersion)
	networking, err := c.client(api, "/apis", networkingv1.SchemeGroupVersion)
	if err = errors.Join(coreErr, err); err != nil {
		return nil, err
	}
	c.nodes = inform(c, core, "nodes", &corev1.Node{}, netroute.NewNode, func() { wakeRoutes(); wakeRules() })
	if policy {
		c.pods = inform(c, core, "pods", &corev1.Pod{}, netpolicy.NewPod, wakeRules)
		c.policies = inform(c, networking, "networkpolicies", &networkingv1.NetworkPolicy{}, netpolicy.NewPolicy, wakeRules)
		c.namespaces = inform(c, core, "namespaces", &corev1.Namespace{},
			func(from *corev1.Namespace) *namespace { return &namespace{from.Name, from.Labels} }, wakeRules)
	}
	return c, nil
}

// client knows only the two groups that are read, where client-go's own would link every one.
func (c *cluster) client(api *rest.Config, path string, group schema.GroupVersion) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(api)
	config.APIPath, config.GroupVersion = path, &group
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return witness{next, &c.failure} })
	return rest.RESTClientFor(config)
}

// witness notes why requests fail, which an informer keeps to itself.
type witness struct {
	next    http.RoundTripper
	failure *atomic.Pointer[error]
}

func (w witness) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		w.failure.Store(&err)
	} else if response.StatusCode >= http.StatusBadRequest {
		refusal := fmt.Errorf("%s: %s", request.URL.Path, response.Status)
		w.failure.Store(&refusal)
	}
	return response, err
}

func (c *cluster) watch(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range c.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// unread says why the copy has never been whole. Rules from half of it would cut pods off, or open them up.
func (c *cluster) unread() error {
	for _, informer := range c.informers {
		if informer.HasSynced() {
			continue
		}
		if failure := c.failure.Load(); failure != nil {
			return fmt.Errorf("cannot read the cluster from the API server: %w", *failure)
		}
		return errors.New("waiting for the API server's answer")
	}
	return nil
}

// await reports whether the copy became whole before the context ended.
func (c *cluster) await(ctx context.Context, notef func(string, ...any)) bool {
	poll, complain := time.NewTicker(20*time.Millisecond), time.NewTicker(10*time.Second)
	defer poll.Stop()
	defer complain.Stop()
	for err := c.unread(); err != nil; err = c.unread() {
		select {
		case <-ctx.Done():
			return false
		case <-complain.C:
			notef("%v", err)
		case <-poll.C:
		}
	}
	return true
}

func (c *cluster) forPolicies() netpolicy.Cluster {
	whole := netpolicy.Cluster{Policies: c.policies.list(), Namespaces: map[string]labels.Set{}}
	if len(whole.Policies) > 0 {
		whole.Pods = c.pods.list()
		for _, one := range c.namespaces.list() {
			whole.Namespaces[one.name] = one.labels
		}
	}
	return whole
}

// kept is what stays in memory of an object: its key, and the little that is needed of it, or nil.
type kept[T any] struct {
	metav1.ObjectMeta
	value *T
}

type store[T any] struct{ cache.Store }

type object interface {
	metav1.Object
	runtime.Object
}

// inform follows a resource, and calls changed when what trim keeps of an object does. A heartbeat wakes nobody.
func inform[O object, T any](c *cluster, client cache.Getter, resource string, kind O, trim func(O) *T, changed func()) store[T] {
	objects, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything()),
		ObjectType:    kind,
		Transform: func(item any) (any, error) {
			whole, ok := item.(O)
			if !ok {
				return item, nil // It has been here before.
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
