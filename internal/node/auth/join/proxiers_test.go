package join

import (
	"context"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakeapi"
	"hyperpack/internal/testkit/fakenode"
)

func TestKubeProxysRightsFollowTheNodes(t *testing.T) {
	api := fakeapi.For(t, fakeapi.Node("b", nil), fakeapi.Node("a", nil), proxiers())
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var seen []string
	raced := false
	api.Intercept = func(r fakeapi.Request) error {
		switch binding := proxiers(); {
		case r.Verb == "patch" && !raced:
			// Another control plane writes first, after a Node has joined.
			raced, binding.Labels = true, map[string]string{"by": "another"}
			api.Put(fakeapi.Node("c", nil), binding)
		case r.Verb == "watch":
			api.Get(binding)
			var users []string
			for _, each := range binding.Subjects {
				users = append(users, strings.TrimPrefix(each.Name, nodeUser))
			}
			if seen = append(seen, strings.Join(users, "")); len(seen) == 2 {
				stop()
			}
			api.Delete(fakeapi.Node("a", nil))
		}
		return nil
	}
	n := fakenode.New(t)
	admin, _ := kube.Kubeconfig{Server: "https://api.test", User: "admin"}.Encode()
	n.Write(component.AdminKubeconfig, string(admin))
	n.Connect = api.Connect
	if KeepProxiers(ctx, n.Machine); !slices.Equal(seen, []string{"abc", "bc"}) || n.Said() != "" {
		t.Errorf("the binding held %q, and the log says %q", seen, n.Said())
	}
}
