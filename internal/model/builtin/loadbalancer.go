package builtin

import (
	"fmt"
	"iter"
	"net/netip"
	"slices"
	"strings"

	"hyperpack/internal/model/envvalue"
)

// LoadBalancerRange holds the spare addresses of the LAN for Services of type LoadBalancer.
// Without any, such a Service answers on the nodes' own addresses.
var LoadBalancerRange = NewKey("KUBE_LOAD_BALANCER_RANGE", nil, ParseAddressRanges)

// AddressRange includes both of its ends.
type AddressRange struct{ First, Last netip.Addr }

// AddressRanges prints as ParseAddressRanges reads.
type AddressRanges []AddressRange

// ParseAddressRanges reads `none`, or a list of addresses, FIRST-LAST ranges and CIDR blocks.
func ParseAddressRanges(text string) (AddressRanges, error) {
	if strings.EqualFold(strings.TrimSpace(text), "none") {
		return nil, nil
	}
	ends := strings.Split(text, "-")
	for i := range ends {
		ends[i] = strings.TrimSpace(ends[i])
	}
	return envvalue.List(strings.Join(ends, "-"), parseAddressRange)
}

func parseAddressRange(text string) (r AddressRange, err error) {
	if block, err := netip.ParsePrefix(text); err == nil {
		if block != block.Masked() {
			return r, fmt.Errorf("%s would take all of %s; give the spare addresses as FIRST-LAST", text, block.Masked())
		}
		last := block.Addr().AsSlice()
		for bit := block.Bits(); bit < 8*len(last); bit++ {
			last[bit/8] |= 0x80 >> (bit % 8)
		}
		r.First = block.Addr()
		r.Last, _ = netip.AddrFromSlice(last)
	} else if first, last, isRange := strings.Cut(text, "-"); isRange {
		r.First, _ = netip.ParseAddr(first)
		r.Last, _ = netip.ParseAddr(last)
	} else {
		r.First, _ = netip.ParseAddr(text)
		r.Last = r.First
	}
	usable := func(ip netip.Addr) bool { return ip.IsGlobalUnicast() && ip.Zone() == "" && !ip.Is4In6() }
	if !usable(r.First) || !usable(r.Last) || r.First.Is4() != r.Last.Is4() || r.Last.Less(r.First) {
		return r, envvalue.Invalid(text, "an address of a LAN, or a range such as 192.0.2.240-192.0.2.250 or 192.0.2.240/28")
	}
	return r, nil
}

func (ranges AddressRanges) String() string {
	if len(ranges) == 0 {
		return "none"
	}
	var words []string
	for _, r := range ranges {
		words = append(words, r.First.String()+"-"+r.Last.String())
	}
	return strings.Join(words, ", ")
}

// Contains reports whether an address is in one of the ranges.
func (ranges AddressRanges) Contains(ip netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r AddressRange) bool { return !ip.Less(r.First) && !r.Last.Less(ip) })
}

// Overlaps reports whether an address of the block is in one of the ranges.
func (ranges AddressRanges) Overlaps(block netip.Prefix) bool {
	return ranges.Contains(block.Addr()) || slices.ContainsFunc(ranges, func(r AddressRange) bool { return block.Contains(r.First) })
}

// All yields the addresses of one family, in order.
func (ranges AddressRanges) All(ipv4 bool) iter.Seq[netip.Addr] {
	return func(yield func(netip.Addr) bool) {
		for _, r := range ranges {
			for ip := r.First; ip.Is4() == ipv4 && !r.Last.Less(ip); ip = ip.Next() {
				if !yield(ip) {
					return
				}
			}
		}
	}
}

// checkLoadBalancer refuses a range that the cluster uses for something else, and warns of one that has no effect.
func (s Settings) checkLoadBalancer() (warnings []string, err error) {
	ranges := LoadBalancerRange.In(s)
	for _, block := range slices.Concat(s.PodRanges, s.ServiceRanges) {
		if ranges.Overlaps(block) {
			return nil, fmt.Errorf("%s overlaps the cluster's own range %s; give it spare addresses of the nodes' LAN", LoadBalancerRange.Name, block)
		}
	}
	if len(ranges) > 0 && !s.Has(LoadBalancer) {
		warnings = append(warnings, fmt.Sprintf("%s has no effect until you set `KUBE_BUILTINS: %s`",
			LoadBalancerRange.Name, Join(append(slices.Clone(s.Builtins), LoadBalancer))))
	}
	return warnings, nil
}
