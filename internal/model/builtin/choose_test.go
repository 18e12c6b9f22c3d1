package builtin

import (
	"fmt"
	"strings"
	"testing"
)

func TestChoose(t *testing.T) {
	all := strings.Fields("coredns bridge local-path-provisioner metrics-server kube-proxy")
	carried := []string{"example.test/not-coredns:1", "example.test/coredns/coredns:v1"}
	// To this cluster, metrics is new.
	older := Settings{Builtins: []Name{Network}, Known: []Name{DNS, Network, Policy, Storage}}
	for name, c := range map[string]struct {
		// values are those of KUBE_BUILTINS in one run after another.
		values []string
		in     Situation
		want   string
	}{
		"a new cluster": {[]string{""}, Situation{NewCluster: true}, "dns, network, policy, storage, metrics, loadbalancer"},
		"all, from a release that stored no list": {[]string{"all", "all"}, Situation{}, "dns, network, policy, storage, metrics"},
		"an upgrade":                      {[]string{"", ""}, Situation{Was: older}, "network"},
		"an upgrade with all":             {[]string{"all", "all"}, Situation{Was: older}, "dns, network, policy, storage"},
		"all, chosen after the upgrade":   {[]string{"", "all"}, Situation{Was: older}, "dns, network, policy, storage, metrics, loadbalancer"},
		"named after the upgrade":         {[]string{"all", "metrics"}, Situation{Was: older}, "metrics"},
		"no bridge":                       {[]string{"dns policy"}, Situation{NoBridge: true}, "dns"},
		"a carried CoreDNS":               {[]string{"none"}, Situation{ExtraImages: carried}, "dns from " + carried[1]},
		"the image, and no component":     {[]string{"dns"}, Situation{ExtraImages: carried, Components: all[1:]}, "none from " + carried[1]},
		"the image leaves the release":    {[]string{""}, Situation{Was: Settings{DNSImage: carried[1]}}, "dns"},
		"nothing would be left to answer": {[]string{""}, Situation{Was: Settings{DNSImage: carried[1]}, Components: all[1:]}, "lacks the built-ins dns"},
	} {
		if c.in.Components == nil {
			c.in.Components = all
		}
		got := ""
		for _, value := range c.values {
			var s Settings
			choice, _ := ParseChoice(strings.Fields(value))
			choice.Given = value != ""
			_, err := s.Choose(choice, c.in)
			if c.in.Was, got = s, Join(s.Builtins); err != nil && strings.Contains(err.Error(), c.want) {
				got = c.want
			} else if s.DNSImage != "" && s.Has(DNS) {
				got = fmt.Sprint(got, " from ", s.DNSImage)
			}
		}
		if got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
