package installed

import (
	"context"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
)

// PackageManager is one of the host's.
type PackageManager struct {
	// Remove is its command that removes hyperkube.
	Remove   string
	database string
	query    []string
}

// PackageManagerOf returns the one that has a path in a package, or nil.
func PackageManagerOf(ctx context.Context, m *machine.Machine, name string) *PackageManager {
	for _, manager := range []PackageManager{
		{"apt-get purge hyperkube", "/var/lib/dpkg", []string{"dpkg-query", "--admindir=" + m.Path("/var/lib/dpkg"), "--search", name}},
		{"rpm --erase hyperkube", "/var/lib/rpm", []string{"rpm", "--root=" + m.Root, "--query", "--file", name}},
	} {
		if m.Exists(name) && m.Exists(manager.database) {
			if _, err := m.Run(ctx, manager.query...); err == nil {
				return &manager
			}
		}
	}
	return nil
}

// Packaged returns the package manager that installed the current release, or nil.
func Packaged(ctx context.Context, m *machine.Machine) *PackageManager {
	return PackageManagerOf(ctx, m, CurrentDir+"/"+installtree.ContentsName)
}
