package builtin

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestParseAddressRanges(t *testing.T) {
	for text, want := range map[string]string{
		" NONE ":                          "none",
		"192.0.2.240/28":                  "192.0.2.240-192.0.2.255",
		"192.0.2.5 - 192.0.2.9,192.0.2.1": "192.0.2.5-192.0.2.9, 192.0.2.1-192.0.2.1",
		"2001:DB8::10/124\r\n":            "2001:db8::10-2001:db8::1f",
		"192.0.2.240/24":                  "would take all of 192.0.2.0/24",
		"192.0.2.9-192.0.2.5":             "is not an address",
		"192.0.2.5-9":                     "is not an address",
		"192.0.2.5-2001:db8::1":           "is not an address",
		"127.0.0.1":                       "is not an address",
		"0.0.0.0/0":                       "is not an address",
	} {
		ranges, err := ParseAddressRanges(text)
		if err == nil && ranges.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %s and %v, want %s", text, ranges, err, want)
		}
	}
}

func FuzzAddressRangesPrintAsTheyAreRead(f *testing.F) {
	f.Add("192.0.2.5-192.0.2.9, 2001:db8::/120")
	f.Fuzz(func(t *testing.T, text string) {
		if ranges, err := ParseAddressRanges(text); err == nil {
			again, err := ParseAddressRanges(ranges.String())
			if err != nil || slices.ContainsFunc(ranges, func(r AddressRange) bool { return !slices.Contains(again, r) }) {
				t.Errorf("%s is read as %s: %v", ranges, again, err)
			}
		}
	})
}

func TestTheLoadBalancersRangeIsChecked(t *testing.T) {
	_, s := frozen(t)
	for text, want := range map[string]string{
		s.PodRanges[0].Addr().Next().String(): "overlaps the cluster's own range",
		"198.51.100.7":                        "no effect until you set `KUBE_BUILTINS: dns, network, policy, storage, metrics, loadbalancer`",
	} {
		if got := fmt.Sprint(s.With(Values{LoadBalancerRange.Name: text}).checkLoadBalancer()); !strings.Contains(got, want) {
			t.Errorf("%s: %s", text, got)
		}
	}
}
