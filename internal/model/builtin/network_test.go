package builtin

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	rbacv1 "k8s.io/api/rbac/v1"
)

func TestTheAgentIsToldAndAllowedOnlyWhatIsOn(t *testing.T) {
	for _, c := range []struct {
		on           []Name
		flags, reads string
	}{
		{[]Name{Network}, "--network=routes --policy=false", "nodes"},
		{[]Name{Policy}, "--network=none --policy=true", "nodes pods namespaces networkpolicies"},
	} {
		var command, reads []string
		ranges := []netip.Prefix{netip.MustParsePrefix("10.244.0.0/16"), netip.MustParsePrefix("fd00::/48")}
		for _, each := range Objects(Settings{Builtins: c.on, PodNetwork: Routes, PodRanges: ranges}) {
			switch body := each.Body.(type) {
			case *appsv1.DaemonSet:
				command = body.Spec.Template.Spec.Containers[0].Command
			case *rbacv1.ClusterRole:
				for _, rule := range body.Rules {
					if reads = append(reads, rule.Resources...); !slices.Equal(rule.Verbs, []string{"list", "watch"}) {
						t.Errorf("%v: it may %v", c.on, rule)
					}
				}
			}
		}
		if !strings.HasSuffix(strings.Join(command, " "), c.flags) || !slices.Contains(command, "--pod-ranges=10.244.0.0/16,fd00::/48") ||
			strings.Join(reads, " ") != c.reads {
			t.Errorf("%v: it runs %q, and reads %q", c.on, command, reads)
		}
	}
}
