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
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/network/netpolicy"
	"hyperpack/internal/node/network/netroute"
)

// cluster is the agent's cache of what it needs from the API.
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
	config := rest.CopyConfig(api)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return failureRecorder{next, &c.failure} })
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	client, err := kube.ForHTTPClient(config.Host, transport)
	if err != nil {
		return nil, err
	}
	var all metav1.ListOptions
	wakeBoth := func() { wakeRoutes(); wakeRules() }
	c.nodes = inform(c, client.Nodes().ListWatch(all), &corev1.Node{}, netroute.NewNode, wakeBoth)
	if options.DaemonSet != "" {
		// The watch stays open even when its permission is deleted with the DaemonSet.
		own := client.DaemonSets(metav1.NamespaceSystem).ListWatch(metav1.ListOptions{FieldSelector: "metadata.name=" + options.DaemonSet})
		c.owner = new(inform(c, own, &appsv1.DaemonSet{}, unlessDeleted, wakeBoth))
	}
	if options.Policy {
		c.pods = inform(c, client.Pods("").ListWatch(all), &corev1.Pod{}, netpolicy.NewPod, wakeRules)
		c.policies = inform(c, kube.Of[networkingv1.NetworkPolicy](client, "").ListWatch(all), &networkingv1.NetworkPolicy{}, netpolicy.NewPolicy, wakeRules)
		c.namespaces = inform(c, kube.Of[corev1.Namespace](client, "").ListWatch(all), &corev1.Namespace{},
			func(from *corev1.Namespace) *namespace { return &namespace{from.Name, from.Labels} }, wakeRules)
	}
	return c, nil
}

func unlessDeleted(set *appsv1.DaemonSet) *struct{} {
	if set.DeletionTimestamp != nil {
		return nil
	}
	return &struct{}{}
}

func (c *cluster) ownerDeleted() bool { return c.owner != nil && len(c.owner.list()) == 0 }

// failureRecorder records why requests fail, since an informer does not say.
type failureRecorder struct {
	next    http.RoundTripper
	failure *atomic.Pointer[error]
}

func (w failureRecorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	if err != nil {
		w.failure.Store(&err)
	} else if response.StatusCode >= http.StatusBadRequest {
		status := fmt.Errorf("%s: %s", request.URL.Path, response.Status)
		w.failure.Store(&status)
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

// syncError says why the cache is not complete yet. Rules made from a part of it would block or expose pods.
func (c *cluster) syncError() error {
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

// await reports whether the cache became complete before the context ended.
func (c *cluster) await(ctx context.Context, notef func(string, ...any)) bool {
	poll, complain := time.NewTicker(20*time.Millisecond), time.NewTicker(10*time.Second)
	defer poll.Stop()
	defer complain.Stop()
	for err := c.syncError(); err != nil; err = c.syncError() {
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
