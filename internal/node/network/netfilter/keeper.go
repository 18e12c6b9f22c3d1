package netfilter

import (
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/knftables"
)

// Keeper writes one table to the kernel. Each write is one transaction, so no packet meets half of it.
type Keeper struct {
	nft     knftables.Interface
	inspect Inspector
	// written is nil when what the kernel has is unknown. Otherwise seen is what the kernel made of it.
	written *Table
	seen    Snapshot
	// unsure says that seen may include someone else's change.
	unsure bool
}

// NewKeeper takes the means to write the table, and to read it.
func NewKeeper(nft knftables.Interface, inspect Inspector) *Keeper {
	return &Keeper{nft: nft, inspect: inspect}
}

// Verify reports whether the kernel still has all that was written, and nothing else. If not, the next Apply writes
// the whole table. With thorough, Apply does so too if another program changed nftables during an earlier write.
func (k *Keeper) Verify(thorough bool) bool {
	now, err := k.inspect(k.seen)
	intact := k.written == nil || err != nil || now.Sum == k.seen.Sum
	if !intact || thorough && (k.unsure || err != nil) {
		k.written = nil
	}
	if err == nil {
		k.seen = now
	}
	return intact
}

// Apply writes what differs from the last time, or all of it if that does not work. Call Verify just before.
func (k *Keeper) Apply(ctx context.Context, wanted *Table) error {
	if k.written != nil {
		tx := k.nft.NewTransaction()
		if change(tx, k.written, wanted); tx.NumOperations() == 0 || k.run(ctx, tx) == nil {
			k.written = wanted
			return nil
		}
	}
	k.written, k.unsure = nil, false
	tx := k.nft.NewTransaction()
	tx.Add(&knftables.Table{})
	tx.Delete(&knftables.Table{})
	tx.Add(&knftables.Table{})
	change(tx, newTable(), wanted)
	if err := k.run(ctx, tx); err != nil {
		return err
	}
	k.written = wanted
	return nil
}

func (k *Keeper) run(ctx context.Context, tx *knftables.Transaction) error {
	if err := k.nft.Run(ctx, tx); err != nil {
		return err
	}
	now, err := k.inspect(k.seen)
	k.seen, k.unsure = now, k.unsure || err != nil || now.Generation != k.seen.Generation+1
	return nil //nolint:nilerr // The write has worked, and unsure has the table written again.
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
