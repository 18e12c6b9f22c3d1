package agent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	appsv1 "k8s.io/api/apps/v1"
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

	"hyperpack/internal/node/network/netpolicy"
	"hyperpack/internal/node/network/netroute"
)

// cluster is the agent's copy of what it needs from the API.
type cluster struct {
	nodes      store[netroute.Node]
	pods       store[netpolicy.Pod]
	policies   store[netpolicy.Policy]
	namespaces store[namespace]
	// owner holds the agent's DaemonSet unless that is being deleted. It is nil for an agent that has none.
	owner *store[struct{}]

	informers []cache.Controller
	// failure is that of the latest request to fail.
	failure atomic.Pointer[error]
}

type namespace struct {
	name   string
	labels labels.Set
}

func newCluster(api *rest.Config, options Options, wakeRoutes, wakeRules func()) (*cluster, error) {
	c := &cluster{}
	core, coreErr := c.client(api, "/api", corev1.SchemeGroupVersion)
	apps, appsErr := c.client(api, "/apis", appsv1.SchemeGroupVersion)
	networking, networkingErr := c.client(api, "/apis", networkingv1.SchemeGroupVersion)
	if err := errors.Join(coreErr, appsErr, networkingErr); err != nil {
		return nil, err
	}
	wakeBoth := func() { wakeRoutes(); wakeRules() }
	c.nodes = inform(c, every(core, "nodes"), &corev1.Node{}, netroute.NewNode, wakeBoth)
	if options.DaemonSet != "" {
		// A watch outlives the permission for it, which goes along with the DaemonSet.
		name := fields.OneTermEqualSelector(metav1.ObjectNameField, options.DaemonSet)
		own := cache.NewListWatchFromClient(apps, "daemonsets", metav1.NamespaceSystem, name)
		c.owner = new(inform(c, own, &appsv1.DaemonSet{}, unlessDeleted, wakeBoth))
	}
	if options.Policy {
		c.pods = inform(c, every(core, "pods"), &corev1.Pod{}, netpolicy.NewPod, wakeRules)
		c.policies = inform(c, every(networking, "networkpolicies"), &networkingv1.NetworkPolicy{}, netpolicy.NewPolicy, wakeRules)
		c.namespaces = inform(c, every(core, "namespaces"), &corev1.Namespace{},
			func(from *corev1.Namespace) *namespace { return &namespace{from.Name, from.Labels} }, wakeRules)
	}
	return c, nil
}

func every(client cache.Getter, resource string) cache.ListerWatcher {
	return cache.NewListWatchFromClient(client, resource, metav1.NamespaceAll, fields.Everything())
}

func unlessDeleted(set *appsv1.DaemonSet) *struct{} {
	if set.DeletionTimestamp != nil {
		return nil
	}
	return &struct{}{}
}

func (c *cluster) dismissed() bool { return c.owner != nil && len(c.owner.list()) == 0 }

// client knows only the groups that are read, where client-go's own would link every one.
func (c *cluster) client(api *rest.Config, path string, group schema.GroupVersion) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), networkingv1.AddToScheme(scheme)); err != nil {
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
