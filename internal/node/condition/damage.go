package condition

import (
	"context"
	"strings"

	"hyperpack/internal/node/etcd/damage"
)

func probeDamage(ctx context.Context, s *Subject) Finding {
	if found := damage.Diagnose(ctx, s.Machine, s.Node); found != nil {
		return failure(found.Detail, found.Remedy)
	}
	if asides := damage.Asides(s.Machine, s.Node.EtcdDataDir); len(asides) > 0 {
		return warning("it was damaged, and has healed from the other members", "check the disk, and then delete "+strings.Join(asides, " and "))
	}
	return Finding{}
}
