package builtin

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/internal/lib/suggest"
)

// Choice is the value of KUBE_BUILTINS. The zero value leaves the cluster as it is.
type Choice struct {
	Given, All bool
	Names      []Name
}

// ParseChoice reads `all`, `none` or some names, in any letter case.
func ParseChoice(words []string) (Choice, error) {
	choice := Choice{Given: true}
	known := []string{"all", "none"}
	for _, name := range All() {
		known = append(known, string(name))
		if slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, string(name)) }) {
			choice.Names = append(choice.Names, name)
		}
	}
	for _, word := range words {
		switch i := slices.Index(known, strings.ToLower(word)); {
		case i < 0:
			return choice, fmt.Errorf("unknown built-in %q; %s", word, suggest.Hint(word, known))
		case i < 2 && len(words) > 1:
			return choice, fmt.Errorf("%q stands alone; give it, or a list of names", word)
		case i == 0:
			choice.All = true
		}
	}
	return choice, nil
}

// Situation is what the choice of built-ins depends on, besides KUBE_BUILTINS.
type Situation struct {
	// Was holds the cluster's settings so far, and is empty if it has stored none.
	Was        Settings
	NewCluster bool
	// Tag, Components and ExtraImages are the release's.
	Tag                     string
	Components, ExtraImages []string
	NoBridge                bool
}

// Choose sets the built-ins. An upgrade turns no feature on, and nothing off.
func (s *Settings) Choose(choice Choice, in Situation) (warnings []string, err error) {
	known := in.Was.Known
	if known == nil {
		known = []Name{DNS, Network, Policy, Storage, Metrics} // Those of the releases that did not store it.
	}
	named, needed := choice.Given && !choice.All, in.Was.Builtins
	if named {
		needed = choice.Names
	}
	s.Builtins, s.Known, s.DNSImage = nil, nil, dnsImage(in.ExtraImages)
	if in.Was.DNSImage != "" && !named && !slices.Contains(needed, DNS) {
		needed = append([]Name{DNS}, needed...)
	}
	if s.DNSImage != "" {
		needed = slices.DeleteFunc(slices.Clone(needed), func(n Name) bool { return n == DNS })
	}
	if err := CheckOffered(in.Tag, in.Components, needed); err != nil {
		return nil, err
	}
	for _, row := range table() {
		on, isNew := slices.Contains(needed, row.Name), !slices.Contains(known, row.Name)
		switch {
		case !slices.Contains(in.Components, row.Component):
		case row.Name == DNS && s.DNSImage != "":
			on = true
		case on || named || row.Default == OnlyIfNamed:
		case in.NewCluster:
			on = true
		case isNew:
			on = row.Default == AlsoAfterUpgrade
		default:
			on = choice.All
		}
		if on && row.NeedsBridge && in.NoBridge {
			if on = false; named {
				warnings = append(warnings, fmt.Sprintf("the built-in %s is left out, since KUBE_BRIDGE is false", row.Name))
			}
		}
		if on {
			s.Builtins = append(s.Builtins, row.Name)
		}
		if on || !isNew || in.NewCluster || !choice.All {
			s.Known = append(s.Known, row.Name)
		}
	}
	more, err := s.checkLoadBalancer()
	return append(warnings, more...), err
}

// Offered returns the built-ins of a release that has these components.
func Offered(components []string) []Name {
	return slices.DeleteFunc(All(), func(n Name) bool { return !slices.Contains(components, n.Row().Component) })
}

// Runnable returns the built-ins that a node of this cluster can run, if its release has these components.
func (s Settings) Runnable(components []string) []Name {
	if s.DNSImage != "" {
		components = append(slices.Clone(components), DNS.Row().Component)
	}
	return Offered(components)
}

// CheckOffered refuses a release that lacks one of the needed built-ins.
func CheckOffered(tag string, components []string, needed []Name) error {
	offered := Offered(components)
	lacking := slices.DeleteFunc(slices.Clone(needed), func(n Name) bool { return slices.Contains(offered, n) })
	if len(lacking) == 0 {
		return nil
	}
	kept := slices.DeleteFunc(slices.Clone(needed), func(n Name) bool { return slices.Contains(lacking, n) })
	other := "use a later release"
	if component := lacking[0].Row().Component; component != "" {
		other = "add " + component + " to the spec's components"
	}
	return fmt.Errorf("release %s lacks the built-ins %s; first set `KUBE_BUILTINS: %s` on the control-plane node "+
		"and run `hyperkube node configure`, or %s", tag, Join(lacking), Join(kept), other)
}
