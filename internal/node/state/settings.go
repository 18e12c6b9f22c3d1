package state

import (
	"slices"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/node/machine"
)

// SettingsFile holds the Settings.
var SettingsFile = Record[*Settings]{Path: Dir + "/settings.json", Format: 1, Derived: true}

// Settings are the cluster's, as set-up last applied them. A node boots by them while its cluster is out of reach.
type Settings struct {
	Cluster builtin.Settings `json:"cluster"`
	// Here holds the built-ins that are on, and that this node's release and network can run.
	Here []builtin.Name `json:"here,omitempty"`
	// CA is as in Cluster. It is empty until kubeadm has made the CA.
	CA string `json:"authority"`
}

// ReadSettings returns those of the cluster that the node is in, or nil.
func ReadSettings(m *machine.Machine) (*Settings, error) {
	settings, err := SettingsFile.Read(m)
	if err != nil || settings == nil || settings.CA != "" && !slices.Contains(cas(m), settings.CA) {
		return nil, err
	}
	return settings, nil
}

// Write stores the settings, for the cluster whose CA the node holds.
func (s Settings) Write(m *machine.Machine) error {
	s.CA = ca(m)
	return SettingsFile.Write(m, &s)
}
