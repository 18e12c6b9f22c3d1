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

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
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

// Machine is a root file system. No link is followed out of it.
type Machine struct {
	root *os.Root
	// beforeChange lets tests fail or halt every change to the disk.
	beforeChange func() error
}

// Open returns the machine whose root is dir.
func Open(dir string) (*Machine, error) {
	root, err := os.OpenRoot(dir)
	return &Machine{root: root, beforeChange: func() error { return nil }}, err
}

// Close frees the machine's root.
func (m *Machine) Close() error { return m.root.Close() }

// Slot is a release on the disk.
type Slot struct {
	installtree.Description
	// Dir and Binary are paths on the host, good until the next switch.
	Dir, Binary string
}

// ErrEmpty says that a slot holds no release.
var ErrEmpty = errors.New("no release is installed")

// Current returns the release in use, however it was installed.
func (m *Machine) Current() (*Slot, error) {
	slot, err := m.read(current)
	if err != nil {
		return nil, err
	}
	slot.Binary = m.hostPath(installtree.Binary)
	return slot, nil
}

// Previous returns the release that was in use before the current one.
func (m *Machine) Previous() (*Slot, error) { return m.read(previous) }

// Staged returns the release that is ready to be switched to.
func (m *Machine) Staged() (*Slot, error) { return m.read(spare) }

func (m *Machine) read(dir string) (*Slot, error) {
	contents, err := m.root.ReadFile(path.Join(dir, installtree.ContentsName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, ErrEmpty
	} else if err != nil {
		return nil, m.explain(err)
	}
	release, err := m.root.ReadFile(path.Join(dir, releaseinfo.FileName))
	if err != nil {
		return nil, m.explain(err)
	}
	description, err := installtree.Describe(contents, release)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.hostPath(dir), err)
	}
	return &Slot{Description: *description, Dir: m.hostPath(dir), Binary: m.hostPath(path.Join(dir, binaryName))}, nil
}

func (m *Machine) hostPath(name string) string { return filepath.Join(m.root.Name(), name) }

func (m *Machine) exists(name string) bool {
	_, err := m.root.Lstat(name)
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
