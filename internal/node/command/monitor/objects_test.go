package monitor

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/state"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/runningnode"
)

func TestOnlyWhatSetUpWouldActOnIsAnEvent(t *testing.T) {
	n := runningnode.New(t, "")
	kubeconfig, err := kube.Kubeconfig{Server: "https://api.test", User: "admin"}.Encode()
	n.Must(err)
	n.Write(component.AdminKubeconfig, string(kubeconfig))
	configMap := func(name, value string) *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: name}, Data: map[string]string{"k": value}}
	}
	synctest.Test(t, func(t *testing.T) {
		api := fakeapi.For(t, configMap(settingsName, "a"), configMap("addon", "a"))
		n.Clock, n.Connect = bubbleClock{}, api.Connect
		var watching sync.WaitGroup
		defer watching.Wait()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		r := &reconciler{m: n.Machine}
		r.watchObjects(ctx, &watching, []state.ObjectName{
			{Version: "v1", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: settingsName},
			{Version: "v1", Resource: "configmaps", Namespace: metav1.NamespaceSystem, Name: "addon"},
		})
		time.Sleep(time.Second)
		for _, c := range []struct {
			what    string
			do      func()
			isEvent bool
		}{
			{"another's object", func() { api.Put(configMap("other", "a")) }, false},
			{"an edit of an add-on's", func() {
				n.Must(api.Client().ConfigMaps(metav1.NamespaceSystem).Merge(ctx, "addon", `{"data":{"k":"b"}}`))
			}, false},
			{"its deletion", func() { api.Delete(configMap("addon", "")) }, true},
			{"new settings", func() { api.Put(configMap(settingsName, "b")) }, true},
			{"a new Node", func() { api.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node2"}}) }, true},
			{"an idle hour", func() { time.Sleep(time.Hour) }, false},
		} {
			before := r.events.String()
			c.do()
			if time.Sleep(2 * tick); (r.events.String() != before) != c.isEvent {
				t.Errorf("%s: from %q to %q", c.what, before, r.events.String())
			}
		}
	})
}
