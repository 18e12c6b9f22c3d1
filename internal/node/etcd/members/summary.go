package members

import (
	"context"
	"fmt"

	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// Summary is how the cluster's etcd stands, for a report.
type Summary struct {
	Members []Row `json:"members"`
	// MayFail is how many more voters the cluster can lose.
	MayFail int `json:"mayFail"`
	// Problem says why this node is not a part of a working etcd.
	Problem string `json:"problem,omitempty"`
}

// Row is one member.
type Row struct {
	Name    string `json:"name"`
	Address string `json:"address"`
	// Role is leader, voter or learner.
	Role    string `json:"role"`
	Problem string `json:"problem,omitempty"`
}

// Summarise returns nil on a node whose etcd is not open to others.
func Summarise(ctx context.Context, m *machine.Machine) *Summary {
	stored, err := state.MemberFile.Read(m)
	if err == nil && stored == nil {
		return nil
	}
	s := &Summary{Members: []Row{}}
	roster, err := Survey(ctx, m)
	if err != nil {
		s.Problem = err.Error() + "; " + NoQuorumRemedy
		return s
	}
	for _, member := range roster {
		row := Row{Name: member.Label(), Address: member.Host(), Role: "voter", Problem: member.Problem}
		if member.Leader {
			row.Role = "leader"
		} else if member.Learner {
			row.Role = "learner"
		}
		s.Members = append(s.Members, row)
	}
	s.MayFail = max(roster.MayFail(), 0)
	if err := roster.Quorum(); err != nil {
		s.Problem = err.Error()
	} else if _, listed := roster.WithID(stored.ID); !listed && stored.ID != 0 {
		s.Problem = ErrRemoved.Error()
	}
	return s
}

// Line says it in a few words.
func (s *Summary) Line() string {
	if s.Problem != "" {
		return s.Problem
	}
	working := 0
	for _, row := range s.Members {
		if row.Problem == "" {
			working++
		}
	}
	return fmt.Sprintf("%d of %d working; %d may fail", working, len(s.Members), s.MayFail)
}
