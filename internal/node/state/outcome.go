package state

import (
	"fmt"
	"path"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/machine"
)

// outcomeFile holds the Outcome.
var outcomeFile = Record[Outcome]{Path: RunDir + "/setup.json", Format: 1}

// MotdFile replaces the payload's message of the day.
var MotdFile = "/run/motd.d/" + path.Base(installtree.Motd)

// Phase is how far set-up has come since the machine booted.
type Phase string

// The phases. Before set-up starts there is none.
const (
	Running  Phase = "running"
	Finished Phase = "finished"
	Failed   Phase = "failed"
)

// Outcome is how the latest `node configure` stands.
type Outcome struct {
	Phase   Phase  `json:"phase"`
	Message string `json:"message,omitempty"`
}

// ReadOutcome returns the zero Outcome if set-up has not run since the machine booted.
func ReadOutcome(m *machine.Machine) (Outcome, error) {
	return outcomeFile.Read(m)
}

// Publish stores the outcome, and makes it the message of the day.
func (o Outcome) Publish(m *machine.Machine, version string) error {
	if err := outcomeFile.Write(m, o); err != nil {
		return err
	}
	_, err := m.WriteFile(MotdFile, []byte(o.motd(version)), 0o644)
	return err
}

func (o Outcome) motd(version string) string {
	text := fmt.Sprintf("Kubernetes %s: set-up %s", version,
		map[Phase]string{Running: "is under way", Finished: "finished", Failed: "FAILED"}[o.Phase])
	if first, _, _ := strings.Cut(o.Message, "\n"); first != "" {
		text += ": " + first
	}
	return text + "\nIts log: journalctl -u hyperkube-configure    Now: hyperkube node status\n"
}
