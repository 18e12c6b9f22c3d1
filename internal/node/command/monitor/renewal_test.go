package monitor

import (
	"testing"
	"time"

	"hyperpack/internal/node/auth/pki"
)

func TestMembersRenewAtDifferentTimes(t *testing.T) {
	one, other := renewalMargin("node2"), renewalMargin("node3")
	if (one-other).Abs() < time.Hour || max(one, other) > pki.RenewBefore || min(one, other) < 7*24*time.Hour {
		t.Errorf("%s and %s before the end", one, other)
	}
}
