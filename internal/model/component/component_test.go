package component

import (
	"strings"
	"testing"

	"hyperpack/internal/model/flaglist"
)

func TestFind(t *testing.T) {
	if c, err := Find("Proxy"); err != nil || c.Name != Proxy {
		t.Errorf("got %q, %v", c.Name, err)
	}
	if _, err := Find("kublet"); err == nil || !strings.Contains(err.Error(), `"kubelet"`) {
		t.Errorf("got %v, want the nearest name", err)
	}
}

func TestHealthFollowsFlags(t *testing.T) {
	for _, test := range []struct{ name, flags, want string }{
		{APIServer, "", "https://127.0.0.1:6443/livez"},
		{APIServer, "--bind-address=0.0.0.0 --secure-port=443", "https://127.0.0.1:443/livez"},
		{Scheduler, "--bind-address=2001:db8::1", "https://[2001:db8::1]:10259/livez"},
		{Proxy, "--healthz-bind-address=192.0.2.1:99", "http://192.0.2.1:99/livez"},
		{Proxy, "--healthz-bind-address=", "http://127.0.0.1:0/livez"},
		{Kubelet, "--healthz-port=0", "http://127.0.0.1:0/healthz"},
		{Etcd, "--listen-metrics-urls=https://0.0.0.0:9,http://127.0.0.1:8", "https://127.0.0.1:9/livez"},
	} {
		c, _ := Find(test.name)
		flags, err := flaglist.Parse(strings.Fields(test.flags))
		if err != nil {
			t.Fatal(err)
		}
		health := c.Server.Health.With(flaglist.Layer(c.Server.Flags, flags))
		if got := health.URL(health.Live); got != test.want {
			t.Errorf("%s %s: got %s, want %s", test.name, test.flags, got, test.want)
		}
	}
}
