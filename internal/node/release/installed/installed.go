// Package installed keeps a machine's installed releases, and switches between them in one step.
//
// Each release lies whole in a folder, its slot: the current one in /usr/lib/hyperkube, the others
// beside it. /usr/bin/hyperkube is a link into the current slot, so exchanging two folders switches the
// binary and its images together. Units and links are then brought into line, file by file.
package installed

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
)

const (
	current  = installtree.DataDir
	previous = installtree.DataDir + ".previous"
	// spare holds the new release before a switch, and the old one between the switch and its commit.
	spare = installtree.DataDir + ".spare"

	binaryName = "hyperkube"
	binaryLink = "../lib/hyperkube/" + binaryName
	// filesDir, in a slot, has a copy of the files that belong elsewhere.
	filesDir = "files"
	// trialMark is in a slot from its staging until its commit.
	trialMark = "on-trial"
)

// These are for a rollout's scripts, which run on a node of any release.
const (
	CurrentDir  = "/" + current
	PreviousDir = "/" + previous
	// OlderDir exists from before a rollout changes a node until it has ended. It keeps what PreviousDir held.
	OlderDir = "/" + installtree.DataDir + ".older"
	// TrialFile exists from a switch until its commit.
	TrialFile = CurrentDir + "/" + trialMark
)

// Store is the releases in a root file system. No link is followed out of it.
type Store struct {
	root *os.Root
	// BeforeChange lets tests fail or halt every change to the disk.
	BeforeChange func() error
	// syncFS is syncfs(2), and unsynced says that it is due.
	syncFS   func(fd int) error
	unsynced bool
}

// Open returns the store of the machine whose root is dir.
func Open(dir string) (*Store, error) {
	root, err := os.OpenRoot(dir)
	return &Store{root: root, BeforeChange: func() error { return nil }, syncFS: unix.Syncfs}, err
}

// Close frees the store's root.
func (s *Store) Close() error { return s.root.Close() }

// Slot is a release on the disk.
type Slot struct {
	installtree.Description
	// Dir and Binary are paths on the host, good until the next switch.
	Dir, Binary string
}

// ErrEmpty says that a slot holds no release.
var ErrEmpty = errors.New("no release is installed")

// InUse returns the release in use on a machine.
func InUse(m *machine.Machine) (*Slot, error) {
	store, err := Open(m.Root)
	if err != nil {
		return nil, err
	}
	defer store.Close()
	slot, err := store.Current()
	if errors.Is(err, ErrEmpty) {
		return nil, fmt.Errorf("%w under %s; run `hyperkube node install BUNDLE` first", err, m.Root)
	}
	return slot, err
}

// Current returns the release in use, however it was installed.
func (s *Store) Current() (*Slot, error) {
	slot, err := s.read(current)
	if err != nil {
		return nil, err
	}
	slot.Binary = s.hostPath(installtree.Binary)
	return slot, nil
}

// Previous returns the release that was in use before the current one.
func (s *Store) Previous() (*Slot, error) { return s.read(previous) }

// Staged returns the release that is ready to be switched to.
func (s *Store) Staged() (*Slot, error) { return s.read(spare) }

func (s *Store) read(dir string) (*Slot, error) {
	contents, err := s.root.ReadFile(path.Join(dir, installtree.ContentsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrEmpty
	} else if err != nil {
		return nil, s.explain(err)
	}
	release, err := s.root.ReadFile(path.Join(dir, releaseinfo.FileName))
	if err != nil {
		return nil, s.explain(err)
	}
	description, err := installtree.Describe(contents, release)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.hostPath(dir), err)
	}
	return &Slot{Description: *description, Dir: s.hostPath(dir), Binary: s.hostPath(path.Join(dir, binaryName))}, nil
}

func (s *Store) hostPath(name string) string { return filepath.Join(s.root.Name(), name) }

func (s *Store) exists(name string) bool {
	_, err := s.root.Lstat(name)
	return err == nil
}

// inSlot returns where a slot keeps a payload's file.
func inSlot(slot, name string) string {
	if name == installtree.Binary {
		return path.Join(slot, binaryName)
	}
	if rest, isData := strings.CutPrefix(name, installtree.DataDir+"/"); isData {
		return path.Join(slot, rest)
	}
	return path.Join(slot, filesDir, name)
}

// outside returns the files that belong outside the slot.
func outside(description *installtree.Description) (files []releaseinfo.File) {
	for _, file := range description.Files {
		if !strings.HasPrefix(file.Path, installtree.DataDir+"/") {
			files = append(files, file)
		}
	}
	return files
}
