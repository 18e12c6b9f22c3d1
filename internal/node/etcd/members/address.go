package members

import (
	"context"
	"fmt"

	"hyperpack/internal/node/machine"
)

// TellAddress has etcd list a voter at this URL, if it does not already. It asks another member: one that has fallen
// far behind serves nobody until the leader has sent it a snapshot, and that goes to the listed URL.
func (r Roster) TellAddress(ctx context.Context, m *machine.Machine, id uint64, peerURL string) error {
	own, listed := r.Voters().WithID(id)
	if !listed {
		return ErrRemoved
	} else if own.PeerURL == peerURL {
		return nil
	}
	client, err := r.through(m, id)
	if err == nil {
		err = client.SetPeerURL(ctx, id, peerURL)
	}
	if err != nil {
		return fmt.Errorf("moving this member to %s: %w", peerURL, err)
	}
	m.Notef("etcd now lists this member at %s", peerURL)
	return nil
}
