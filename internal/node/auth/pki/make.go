package pki

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/machine"
)

// stagingDir is where kubeadm writes, since it neither syncs its files nor replaces them whole.
const stagingDir = component.ConfigDir + "/.pki-new"

// makeCertificates has kubeadm make the named files of the PKI folder, given those to keep.
type makeCertificates struct {
	config      kubeadm.Config
	names, keep []string
}

func (a makeCertificates) paths() (paths []string) {
	for _, name := range a.names {
		paths = append(paths, filepath.Join(component.PKIDir, name))
	}
	return paths
}

func (a makeCertificates) do(ctx context.Context, m *machine.Machine) error {
	staging := m.Path(stagingDir)
	if err := os.RemoveAll(staging); err != nil {
		return err
	}
	if err := os.MkdirAll(staging, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := copyFiles(m, component.PKIDir, stagingDir, a.keep); err != nil {
		return err
	}
	phases, err := a.config.ForPhases(staging)
	if err != nil {
		return err
	}
	if _, err := kubeadm.Run(ctx, m, phases, "init", "phase", "certs", "all"); err != nil {
		return err
	}
	if server := stagingDir + "/apiserver.crt"; slices.Contains(a.names, filepath.Base(server)) {
		if _, err := m.WriteFile(server, []byte(m.Text(server)+crossSigned(m)), 0o644); err != nil {
			return err
		}
	}
	return copyFiles(m, stagingDir, component.PKIDir, a.names)
}

func copyFiles(m *machine.Machine, from, to string, names []string) error {
	for _, name := range names {
		data, err := m.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		mode := os.FileMode(0o644)
		if filepath.Ext(name) == ".key" {
			mode = 0o600
		}
		if _, err := m.WriteFile(filepath.Join(to, name), data, mode); err != nil {
			return err
		}
	}
	return nil
}

// writeKubeconfig points a kubeconfig at a server; with issue, under a new certificate.
type writeKubeconfig struct {
	config kubeadm.Config
	identity
	server string
	issue  bool
}

func (a writeKubeconfig) do(ctx context.Context, m *machine.Machine) (err error) {
	var data []byte
	user := User{Name: a.user, Groups: strings.Fields(a.group)}
	if !a.issue {
		data, err = user.pointed(m, m.Text(a.path), a.server)
	} else if data, err = user.Issue(ctx, m, a.config, a.server); err == nil && a.path == component.KubeletKubeconfig {
		// The kubelet would prefer its own copy, which also needs replacing.
		err = m.Remove(KubeletCertificate)
	}
	if err == nil {
		_, err = m.WriteFile(a.path, data, 0o600)
	}
	return err
}
