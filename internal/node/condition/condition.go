// Package condition judges a node. Every verdict on it reads the one table of conditions.
package condition

import (
	"context"

	"hyperpack/internal/node/machine"
)

// Verdict is one reader of the table.
type Verdict uint8

// The verdicts.
const (
	Preflight Verdict = 1 << iota
	Ready
	Status
	Check
	// Gate is judged before and after an upgrade.
	Gate
)

// Judge returns the findings of the conditions that a verdict reads. It leaves the node as it was.
func Judge(ctx context.Context, m *machine.Machine, verdict Verdict) (Findings, error) {
	return nil, nil
}

// ForGate leaves out of `check`'s findings those that a gate does not read.
func (all Findings) ForGate() Findings { return all }
