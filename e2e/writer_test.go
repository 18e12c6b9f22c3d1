//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/component"
)

// writer is a client on a worker that creates one ConfigMap after another through that worker's balancer.
// Like a kubelet it keeps one HTTP/2 connection, which a request that times out does not close. So only the
// balancer can move it off a dead server.
type writer struct {
	// stop ends the writing. It may be called again.
	stop   func()
	prefix string

	mutex        sync.Mutex
	acknowledged []string
	last         time.Time
	longest      time.Duration
	failure      error
}

const (
	// writeLimit is how long the writer waits for an answer before it tries the next write.
	writeLimit = 3 * time.Second
	writeEvery = 100 * time.Millisecond
)

// startWriter returns once a write is acknowledged. It writes as the administrator of the control plane.
// Stop it before the worker loses power.
func startWriter(t testing.TB, controlPlane, worker *testnode.Node) *writer {
	t.Helper()
	admin, err := os.ReadFile(controlPlane.Path(component.AdminKubeconfig))
	must(t, err)
	config, err := clientcmd.RESTConfigFromKubeConfig(admin)
	must(t, err)
	config.Dial, config.Timeout = worker.Dialer(), writeLimit
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	client, err := rest.HTTPClientFor(config)
	must(t, err)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	w := &writer{stop: func() { cancel(); running.Wait() }, prefix: fmt.Sprintf("write-%d-", time.Now().UnixMilli()), last: time.Now()}
	t.Cleanup(w.stop)
	running.Go(func() {
		for number := 0; ctx.Err() == nil; number++ {
			name := fmt.Sprint(w.prefix, number)
			w.note(name, createConfigMap(ctx, client, name))
			time.Sleep(writeEvery)
		}
	})
	w.pause(t)
	return w
}

func createConfigMap(ctx context.Context, client *http.Client, name string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost,
		"https://"+component.BalancerAddress+"/api/v1/namespaces/kube-public/configmaps",
		strings.NewReader(fmt.Sprintf(`{"metadata":{"name":%q}}`, name)))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusCreated {
		return fmt.Errorf("%s: %s", response.Status, body)
	}
	return nil
}

func (w *writer) note(name string, err error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.failure = err; err == nil {
		w.acknowledged, w.longest, w.last = append(w.acknowledged, name), max(w.longest, time.Since(w.last)), time.Now()
	}
}

// pause waits for some more acknowledged writes, and returns the longest time between two since it was last called.
func (w *writer) pause(t testing.TB) (longest time.Duration) {
	t.Helper()
	const more = 10
	w.mutex.Lock()
	wanted := len(w.acknowledged) + more
	w.mutex.Unlock()
	testnode.Until(t, "writes to be acknowledged", func() error {
		w.mutex.Lock()
		defer w.mutex.Unlock()
		if len(w.acknowledged) < wanted {
			return fmt.Errorf("the last was %s ago, and the latest failure is: %w", time.Since(w.last), w.failure)
		}
		longest, w.longest = w.longest, 0
		return nil
	})
	return longest.Round(10 * time.Millisecond)
}

// wantNoneLost stops the writer, and requires that a control plane has each write that was acknowledged.
func (w *writer) wantNoneLost(t testing.TB, controlPlane *testnode.Node) {
	t.Helper()
	w.stop()
	stored := strings.Fields(controlPlane.For(t).Await(w.prefix, "hyperkube", "kubectl", "--kubeconfig=/root/.kube/config", "--request-timeout=1m",
		"get", "configmaps", "--namespace=kube-public", "--output=jsonpath={.items[*].metadata.name}"))
	lost := slices.DeleteFunc(slices.Clone(w.acknowledged), func(name string) bool { return slices.Contains(stored, name) })
	if t.Logf("%d writes were acknowledged", len(w.acknowledged)); len(lost) > 0 {
		t.Errorf("%s has lost %d of them: %q", controlPlane.Name, len(lost), lost)
	}
}
