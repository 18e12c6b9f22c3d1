package etcd

import (
	"context"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/etcdguard"
	"hyperpack/internal/node/machine"
)

// CheckFiles reads all of a database that no etcd has open, and of the write-ahead log in logDir if that is not "".
// It returns what is damaged, or "". The error says that it cannot tell.
func CheckFiles(ctx context.Context, m *machine.Machine, database, logDir string) (damage string, err error) {
	args := []string{component.Etcd, etcdguard.CheckVerb, m.Path(database)}
	if logDir != "" {
		args = append(args, m.Path(logDir))
	}
	output, err := m.RunComponent(ctx, nil, args...)
	// bbolt follows a damaged page's pointers, in goroutines of its own, until the process crashes.
	if err != nil && strings.Contains(err.Error(), "go.etcd.io/bbolt") && !strings.Contains(err.Error(), "memory\n") {
		return "its database has a page that cannot be read", nil
	}
	return strings.TrimSpace(output), err
}
