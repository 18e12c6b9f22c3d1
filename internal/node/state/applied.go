package state

import "hyperpack/internal/node/machine"

// AppliedFile holds the kube-env that set-up last applied. It may have a token or a password.
var AppliedFile = Record[*Applied]{Path: Dir + "/applied.json", Format: 1, Private: true}

// Applied is a kube-env that set-up has applied, and how far it came.
type Applied struct {
	KubeEnv string `json:"kubeEnv"`
	// Binary is as in Node.
	Binary string `json:"binary"`
	// Passed names the phases that have run to their end with this kube-env and binary, where that is of use to a later run.
	Passed []string `json:"passed,omitempty"`
}

// ReadApplied returns the record, or nil. One that does not match the node's record is out of date:
// a release that does not know the file has set the node up since, or a restore has.
func ReadApplied(m *machine.Machine) (*Applied, error) {
	node, err := ReadIfAny(m)
	if err != nil || node == nil {
		return nil, err
	}
	applied, err := AppliedFile.Read(m)
	if err != nil || applied == nil || applied.Binary != node.Binary {
		return nil, err
	}
	return applied, nil
}
