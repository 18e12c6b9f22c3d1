package netfilter

import (
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/knftables"
)

// Keeper writes one table to the kernel. Each write is one transaction, so no packet meets half of it.
type Keeper struct {
	nft knftables.Interface
	// written is nil when what the kernel has is unknown.
	written *Table
}

// NewKeeper takes an interface to the table.
func NewKeeper(nft knftables.Interface) *Keeper { return &Keeper{nft: nft} }

// Apply writes what differs from the last time, or all of it if that does not work.
func (k *Keeper) Apply(ctx context.Context, wanted *Table) error {
	if k.written != nil {
		tx := k.nft.NewTransaction()
		change(tx, k.written, wanted)
		if tx.NumOperations() == 0 || k.nft.Run(ctx, tx) == nil {
			k.written = wanted
			return nil
		}
	}
	k.written = nil
	tx := k.nft.NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Delete(&knftables.Table{})
	tx.Add(&knftables.Table{})
	change(tx, newTable(), wanted)
	if err := k.nft.Run(ctx, tx); err != nil {
		return err
	}
	k.written = wanted
	return nil
}

// Forget makes the next Apply write everything. That fixes what Verify cannot see, such as a set's elements.
func (k *Keeper) Forget() { k.written = nil }

// Verify reports whether each chain still has as many rules as it was given. If not, it forgets.
func (k *Keeper) Verify(ctx context.Context) bool {
	if k.written == nil {
		return true
	}
	rules, err := k.nft.ListRules(ctx, "")
	surplus := map[string]int{}
	for _, rule := range rules {
		surplus[rule.Chain]++
	}
	for name, c := range k.written.chains {
		surplus[name] -= len(c.rules)
	}
	maps.DeleteFunc(surplus, func(_ string, count int) bool { return count == 0 })
	if err != nil || len(surplus) > 0 {
		k.Forget()
	}
	return k.written != nil
}

// change turns one table into another. A thing is made before anything refers to it, and deleted after nothing does.
func change(tx *knftables.Transaction, from, to *Table) {
	chains := slices.Sorted(maps.Keys(to.chains))
	for _, name := range chains {
		if c := to.chains[name]; from.chains[name] == nil {
			object := &knftables.Chain{Name: name, Comment: comment(c.comment)}
			if c.hook != nil {
				object.Type, object.Hook, object.Priority = &c.hook.kind, &c.hook.at, &c.hook.priority
			}
			tx.Add(object)
		}
	}
	for name, s := range to.sets {
		var before map[string]string
		if old := from.sets[name]; old != nil {
			before = old.elements
		} else {
			tx.Add(s.object(name))
		}
		s.changeElements(tx, name, before)
	}
	for _, name := range chains {
		if old := from.chains[name]; old != nil {
			if slices.Equal(old.rules, to.chains[name].rules) {
				continue
			}
			tx.Flush(&knftables.Chain{Name: name})
		}
		for _, rule := range to.chains[name].rules {
			tx.Add(&knftables.Rule{Chain: name, Rule: rule})
		}
	}
	gone := slices.DeleteFunc(slices.Collect(maps.Keys(from.chains)), func(name string) bool { return to.chains[name] != nil })
	for _, name := range gone {
		tx.Flush(&knftables.Chain{Name: name})
	}
	for name, s := range from.sets {
		if to.sets[name] == nil {
			tx.Delete(s.object(name))
		}
	}
	for _, name := range gone {
		tx.Delete(&knftables.Chain{Name: name})
	}
}

func (s *set) object(name string) knftables.Object {
	if s.verdicts {
		return &knftables.Map{Name: name, TypeOf: s.keyLike + " : verdict", Comment: comment(s.comment)}
	}
	return &knftables.Set{Name: name, TypeOf: s.keyLike, Comment: comment(s.comment)}
}

func (s *set) changeElements(tx *knftables.Transaction, name string, before map[string]string) {
	element := func(key, value string) *knftables.Element {
		if s.verdicts {
			return &knftables.Element{Map: name, Key: []string{key}, Value: []string{value}}
		}
		return &knftables.Element{Set: name, Key: []string{key}}
	}
	for key, old := range before {
		if value, stays := s.elements[key]; !stays || value != old {
			tx.Delete(element(key, old))
		}
	}
	for key, value := range s.elements {
		if old, was := before[key]; !was || value != old {
			tx.Add(element(key, value))
		}
	}
}
