// Package restore brings a cluster back from a backup, with this machine as its only control plane.
package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/volumecopy"
	"hyperpack/internal/node/product/volumes"
	"hyperpack/internal/node/state"
)

// Request is what a restore is asked for.
type Request struct {
	backup.Source
	// KeepVolumes puts back only the volumes whose folder is missing.
	KeepVolumes bool
	// EnvText is a kube-env to use, if there is an EnvName.
	EnvName string
	EnvText []byte
	// Timeout is how long set-up may go without progress, and Log gets what it says.
	Timeout time.Duration
	Log     io.Writer
	// Confirm is shown what will happen, once nothing speaks against it. Its error ends the restore.
	Confirm func(lines []string) error
}

func unchanged(err error) error { return fmt.Errorf("%w; nothing was changed", err) }

// Run restores the backup, and returns what the operator must know. If it is cut short, another run finishes.
func Run(ctx context.Context, m *machine.Machine, request Request) ([]string, error) {
	b, err := request.Read(ctx, m, backup.Sinks{})
	if err != nil {
		return nil, unchanged(err)
	}
	s, err := observe(ctx, m, request, b)
	var chosen []*state.RestoringVolume
	if err == nil {
		chosen, err = s.chooseVolumes(m)
	}
	if err == nil {
		err = request.Confirm(append(s.summary(), volumeSummary(chosen)...))
	}
	if err != nil {
		return nil, unchanged(err)
	}
	for _, lock := range []machine.Lock{machine.NodeLock, backup.Lock, volumecopy.RestoreLock} {
		held, err := m.WaitForLock(ctx, lock)
		if err != nil {
			return nil, unchanged(err)
		}
		defer held.Close()
	}
	// Another command may have come between.
	if s, err = observe(ctx, m, request, b); err != nil {
		return nil, unchanged(err)
	}
	if err := s.stage(ctx, m); err != nil {
		return nil, unchanged(errors.Join(err, s.staged.Discard(m)))
	}
	// Set-up then knows that the product must wait for its data.
	if err := volumecopy.Record(m, chosen); err != nil {
		return nil, unchanged(errors.Join(err, s.staged.Discard(m)))
	}
	if err := errors.Join(m.Apply(ctx, s.actions()...), s.staged.Discard(m)); err != nil {
		return nil, fmt.Errorf("%w; fix that, and run this again", err)
	}
	m.Notef("the data is restored; setting the node up")
	args := []string{m.Path(installtree.Binary), "node", "configure", "--lock-held", "--timeout=" + request.Timeout.String()}
	_, setUpErr := m.Programs.Run(ctx, machine.Command{Args: args, Stderr: request.Log})
	waiting, err := putVolumes(ctx, m, request.Source, b)
	lines := slices.Concat(s.advice(), waiting, volumes.AfterRestore(ctx, m))
	if setUpErr != nil {
		// Set-up has said why.
		return lines, errors.Join(errors.New("the data is restored, but set-up did not finish; "+
			"fix what it names, and run `hyperkube node configure`"), err)
	}
	return append([]string{"the cluster is back as it was at " + taken(b)}, lines...), err
}

// stage does all that a bad file or a full disk can fail, while the servers still run.
func (s *seen) stage(ctx context.Context, m *machine.Machine) error {
	err := s.staged.Make(ctx, m, s.member(), func(snapshot io.Writer) error {
		again, err := s.request.Read(ctx, m, backup.Sinks{Snapshot: snapshot})
		if err == nil && again.Snapshot != s.backup.Snapshot {
			err = fmt.Errorf("%s was replaced meanwhile", s.request.File)
		}
		return err
	})
	if err != nil {
		return err
	}
	return volumes.MigrateDatabase(m.Path(s.staged.Database()))
}

func taken(b *backup.Manifest) string { return b.Time.Format("2006-01-02 15:04:05 MST") }

func describe(b *backup.Manifest) string {
	text := fmt.Sprintf("The backup is whole. It is of %s, from %s on %s.", taken(b), b.Node.Name, b.Node.Tag)
	for _, line := range b.LeftOut {
		text += "\nIt lacks " + line + "."
	}
	return text
}

func (s *seen) summary() []string {
	lines := []string{
		describe(s.backup),
		"The cluster loses EVERY CHANGE SINCE, and this machine becomes its only control plane.",
	}
	if s.present == nil || len(s.backup.Peers) > 0 {
		lines = append(lines, "No other control plane of this cluster may run, now or later, until it is reset.")
	}
	for _, e := range s.edits {
		lines = append(lines, e.String()+".")
	}
	return lines
}

func (s *seen) advice() (lines []string) {
	if s.hasData {
		lines = append(lines, "etcd's former data is in "+s.dataAside())
	}
	if replaced, _ := s.toWrite(); len(replaced) > 0 {
		lines = append(lines, "the files that were replaced are in "+s.filesAside())
	}
	settings := s.plan.Settings
	others := append([]string{s.backup.Node.Name}, s.backup.Peers...)
	others = slices.DeleteFunc(others, func(name string) bool { return name == settings.NodeName })
	if len(others) > 0 {
		lines = append(lines, "run `hyperkube node remove NAME` for each former control plane: "+strings.Join(others, ", "))
	}
	host, _, _ := net.SplitHostPort(s.plan.APIServer())
	switch _, err := netip.ParseAddr(host); {
	case slices.Contains(s.backup.Addresses, settings.NodeIP):
	case err != nil || host != settings.NodeIP.String():
		lines = append(lines, fmt.Sprintf("the control plane has a new address: point %s at %s", host, settings.NodeIP))
	default:
		lines = append(lines, fmt.Sprintf("the control plane has a new address: on each worker, set KUBERNETES_MASTER_NAME to %s "+
			"and run `hyperkube node configure`", s.plan.APIServer()))
	}
	return lines
}
