// Package flaglist reads a component's command line as a list of flags, and layers such lists.
package flaglist

import (
	"fmt"
	"slices"
	"strings"

	"hyperpack/systemd"
)

// FeatureGates is the one flag whose values merge across layers.
const FeatureGates = "feature-gates"

// MaxSize is the most bytes in one list. A unit holds all its layers, quoted, in one variable, of which
// the kernel allows 128 KiB.
const MaxSize = 16 << 10

// Flag is one flag with its value.
type Flag struct {
	// Name has no leading dashes, and dashes for underscores, as the components normalise it.
	Name     string
	Value    string
	HasValue bool
	// Words is the flag as it was written: one word, or two where the value stands apart.
	Words []string
}

// List is a command line without the program's name.
type List []Flag

// New returns the flag --name=value.
func New(name, value string) Flag {
	return Flag{Name: name, Value: value, HasValue: true, Words: []string{"--" + name + "=" + value}}
}

// Parse groups words into flags. No server takes positional arguments, so a word that is not a flag
// is the value of the flag before it.
func Parse(words []string) (List, error) {
	if len(strings.Join(words, " ")) > MaxSize {
		return nil, fmt.Errorf("the flags take more than %d KiB; move settings to the component's configuration file", MaxSize>>10)
	}
	var list List
	for _, word := range words {
		if err := systemd.CheckText(word); err != nil {
			return nil, err
		}
		if !IsFlag(word) {
			if len(list) == 0 || list[len(list)-1].HasValue {
				return nil, fmt.Errorf("%q is neither a flag nor a flag's value; "+
					"write --name=value, and quote a value that has spaces", word)
			}
			last := &list[len(list)-1]
			last.Value, last.HasValue, last.Words = word, true, append(last.Words, word)
			continue
		}
		name, value, hasValue := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
		if name == "" || name[0] == '-' || strings.ContainsAny(name, " \t\r\n") {
			return nil, fmt.Errorf("%q is not a flag; write --name=value, one flag an item", word)
		}
		list = append(list, Flag{Name: strings.ReplaceAll(name, "_", "-"), Value: value, HasValue: hasValue, Words: []string{word}})
	}
	return list, nil
}

// IsFlag reports whether a word starts a flag. A negative number does not.
func IsFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
}

// Words returns the command line.
func (l List) Words() []string {
	var words []string
	for _, flag := range l {
		words = append(words, flag.Words...)
	}
	return words
}

// Lookup returns the last value of a flag, which is the one that counts unless the flag is a list.
func (l List) Lookup(name string) (string, bool) {
	for _, flag := range slices.Backward(l) {
		if flag.Name == name {
			return flag.Value, true
		}
	}
	return "", false
}

// Has reports whether the list holds the flag.
func (l List) Has(name string) bool {
	_, ok := l.Lookup(name)
	return ok
}

// Without returns the list less every flag with one of these names.
func (l List) Without(names ...string) List {
	return slices.DeleteFunc(slices.Clone(l), func(flag Flag) bool { return slices.Contains(names, flag.Name) })
}

// Layer merges lists. A later list's flag replaces all of that name in earlier lists, while repeats
// within one list stay. Feature gates merge by gate.
func Layer(layers ...List) List {
	var merged List
	for _, layer := range layers {
		merged = slices.DeleteFunc(merged, func(flag Flag) bool { return flag.Name != FeatureGates && layer.Has(flag.Name) })
		merged = append(merged, layer...)
	}
	return mergeGates(merged)
}

// Gate is one setting of --feature-gates.
type Gate struct{ Name, Value string }

// Gates splits the value of --feature-gates.
func Gates(value string) []Gate {
	var gates []Gate
	for item := range strings.SplitSeq(value, ",") {
		if name, setting, _ := strings.Cut(item, "="); strings.TrimSpace(item) != "" {
			gates = append(gates, Gate{strings.TrimSpace(name), strings.TrimSpace(setting)})
		}
	}
	return gates
}

func mergeGates(list List) List {
	var names []string
	values := map[string]string{}
	for _, flag := range list {
		if flag.Name != FeatureGates {
			continue
		}
		for _, gate := range Gates(flag.Value) {
			// The control plane reads "kube:Gate" as "Gate", and refuses a mix of the two spellings.
			name := strings.TrimPrefix(gate.Name, "kube:")
			if _, seen := values[name]; !seen {
				names = append(names, name)
			}
			values[name] = gate.Value
		}
	}
	list = list.Without(FeatureGates)
	if len(names) == 0 {
		return list
	}
	for i, name := range names {
		names[i] = name + "=" + values[name]
	}
	return append(list, New(FeatureGates, strings.Join(names, ",")))
}
