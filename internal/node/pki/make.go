package pki

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/machine"
)

// stagingDir is where kubeadm writes, since it neither syncs its files nor replaces them whole.
const stagingDir = component.ConfigDir + "/.pki-new"

// makeCertificates has kubeadm make the named files of the PKI folder, given those to keep.
type makeCertificates struct {
	config      kubeadm.Config
	names, keep []string
}

func (a makeCertificates) String() string { return machine.Describe(a) }

func (a makeCertificates) Writes() (paths []string) {
	for _, name := range a.names {
		paths = append(paths, filepath.Join(component.PKIDir, name))
	}
	return paths
}

func (a makeCertificates) Do(ctx context.Context, m *machine.Machine) error {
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

func (a writeKubeconfig) String() string { return machine.Describe(a) }

func (a writeKubeconfig) Writes() []string { return []string{a.path} }

func (a writeKubeconfig) Do(ctx context.Context, m *machine.Machine) error {
	text, err := m.Text(a.path), error(nil)
	if a.issue {
		if text, err = a.issued(ctx, m); err != nil {
			return err
		}
	}
	have, err := kube.DecodeKubeconfig([]byte(text))
	if err != nil {
		return fmt.Errorf("the kubeconfig for %s: %w", a.user, err)
	}
	ca, err := m.ReadFile(component.CAFile)
	if err != nil {
		return err
	}
	data, err := kube.Kubeconfig{Server: a.server, CA: ca, User: a.user, Cert: have.Cert, Key: have.Key}.Encode()
	if err != nil {
		return err
	}
	_, err = m.WriteFile(a.path, data, 0o600)
	return err
}

func (a writeKubeconfig) issued(ctx context.Context, m *machine.Machine) (string, error) {
	phases, err := a.config.ForPhases(m.Path(component.PKIDir))
	if err != nil {
		return "", err
	}
	arguments := []string{"kubeconfig", "user", "--client-name=" + a.user}
	if a.group != "" {
		arguments = append(arguments, "--org="+a.group)
	}
	made, err := kubeadm.Run(ctx, m, phases, arguments...)
	if err == nil && a.path == component.KubeletKubeconfig {
		// The kubelet would prefer its own copy, which is as unfit.
		err = m.Remove(KubeletCertificate)
	}
	return made, err
}
