package damage

import (
	"context"
	"fmt"
	"os"
	"path"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/etcd"
	"hyperpack/internal/node/etcd/members"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

func asidePrefix(dataDir string) string { return etcd.Member(dataDir) + ".damaged-" }

// Asides returns the folders of damaged data that healing has left. Only the operator deletes them.
func Asides(m *machine.Machine, dataDir string) (folders []string) {
	entries, _ := os.ReadDir(m.Path(dataDir))
	for _, entry := range entries {
		if name := path.Join(dataDir, entry.Name()); strings.HasPrefix(name, asidePrefix(dataDir)) {
			folders = append(folders, name)
		}
	}
	return folders
}

func freeName(m *machine.Machine, dataDir string) string {
	first := asidePrefix(dataDir) + m.Clock.Now().UTC().Format("20060102T150405Z")
	name := first
	for i := 2; m.Exists(name); i++ {
		name = fmt.Sprint(first, "-", i)
	}
	return name
}

// Discard returns the actions that turn a damaged voter into a machine that is joining. After a failure or a power cut
// they are all done again.
//
// The member leaves etcd before its data goes: a voter that came back empty would have forgotten what it acknowledged.
// The stage changes last, since a join deletes whatever is left in the member's folder.
func Discard(node *state.Node, member *state.Membership, aside string) []machine.Action {
	update := func(text string, change func(*state.Membership)) machine.Action {
		return machine.Step(text, func(_ context.Context, m *machine.Machine) error { return state.UpdateMembership(m, change) })
	}
	actions := []machine.Action{
		update("record that this member heals", func(s *state.Membership) { s.Aside = aside }),
		members.Evict{Member: members.Member{EtcdMember: machine.EtcdMember{ID: member.ID, Name: node.Name}}},
		members.DisarmCorrupt(),
	}
	// The API server starts anew too, since its cache may hold what it read from the damaged data.
	var pods []string
	if server, _ := node.Server(component.APIServer); server.Unit == "" {
		pods = []string{component.APIServer, component.Etcd}
	} else {
		actions = append(actions, machine.Kill(server.Unit), machine.Systemctl{Verb: "stop", Units: []string{server.Unit}})
	}
	return append(append(actions, etcd.Stop(node, []string{etcd.Runner(node)}, pods)...),
		machine.Step("move the damaged data to "+aside, func(_ context.Context, m *machine.Machine) error {
			if !m.Exists(aside) {
				m.Notef("keeping the damaged data in %s", aside)
				if err := os.Rename(m.Path(etcd.Member(node.EtcdDataDir)), m.Path(aside)); err != nil {
					return err
				}
			}
			return machine.SyncFile(m.Path(node.EtcdDataDir))
		}),
		machine.RemoveFile{Path: etcdguard.File},
		update("record that this member joins again", func(s *state.Membership) { s.Stage = state.Joining }),
	)
}
