// Package pki decides which of a control-plane node's certificates and kubeconfigs are missing or
// near their end, and has kubeadm make those.
package pki

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/kubeadm"
)

// stagingDir is where kubeadm writes, since it neither syncs its files nor replaces them whole.
const stagingDir = component.ConfigDir + "/.pki-new"

// Ensure leaves the node with every credential of a control plane. It never replaces an authority.
func Ensure(ctx context.Context, config kubeadm.Config, now time.Time, notef host.Notef) error {
	if err := ensureCertificates(ctx, config, now, notef); err != nil {
		return err
	}
	ca, err := os.ReadFile(component.CAFile)
	if err != nil {
		return err
	}
	phases, err := config.ForPhases(component.PKIDir)
	if err != nil {
		return err
	}
	apiServer, _ := config.Plan.Server(component.APIServer)
	group, ctx := errgroup.WithContext(ctx)
	for _, id := range identities(config.Plan.Settings.NodeName) {
		// On loopback, the node's own components need neither DNS nor a steady address.
		want := kube.Kubeconfig{Server: apiServer.Health.URL(""), CA: ca, User: id.user}
		if id.path == component.AdminKubeconfig {
			want.Server = "https://" + config.Plan.APIServer()
		}
		group.Go(func() error { return ensureKubeconfig(ctx, id, want, phases, now, notef) })
	}
	return group.Wait()
}

// survey returns the files in dir that are good, and why the other pairs must be made.
func survey(dir string, serverNames []string, ofEtcd bool, now time.Time) (good []string, reasons map[string]string, err error) {
	reasons = map[string]string{}
	for _, p := range pairs {
		if p.ofEtcd && !ofEtcd {
			continue
		}
		cert, loadErr := p.load(dir)
		var reason string
		switch {
		case p.authority == "" && !host.Exists(filepath.Join(dir, p.name+".crt")):
			reason = missing
		case p.authority == "" && loadErr != nil:
			return nil, nil, fmt.Errorf("the authority %s cannot be used: %w; restore its .crt and .key from a backup, or start afresh with `hyperkube node reset`", filepath.Join(dir, p.name), loadErr)
		case p.authority == "":
		case reasons[p.authority] != "" && loadErr == nil:
			return nil, nil, fmt.Errorf("%s.crt is gone, and a new one would cut off all who trust it; restore it from a backup, or start afresh with `hyperkube node reset`", filepath.Join(dir, p.authority))
		case p.name == "apiserver":
			reason = unfit(cert, loadErr, now, serverNames...)
		default:
			reason = unfit(cert, loadErr, now)
		}
		if reason == "" {
			good = append(good, p.files()...)
		} else {
			reasons[p.name] = reason
		}
	}
	if host.Exists(filepath.Join(dir, "sa.key")) {
		return append(good, serviceAccountFiles...), reasons, nil
	}
	reasons["sa"] = missing
	return good, reasons, nil
}

func ensureCertificates(ctx context.Context, config kubeadm.Config, now time.Time, notef host.Notef) error {
	_, ofEtcd := config.Plan.Server(component.Etcd)
	good, reasons, err := survey(component.PKIDir, kubeadm.ServerNames(config.Plan), ofEtcd, now)
	if err != nil || len(reasons) == 0 {
		return err
	}
	if err := os.RemoveAll(stagingDir); err != nil {
		return err
	}
	if err := os.MkdirAll(stagingDir, 0o700); err != nil {
		return err
	}
	defer os.RemoveAll(stagingDir)
	if err := copyFiles(component.PKIDir, stagingDir, good); err != nil {
		return err
	}
	phases, err := config.ForPhases(stagingDir)
	if err != nil {
		return err
	}
	if _, err := kubeadm.Run(ctx, phases, "init", "phase", "certs", "all"); err != nil {
		return err
	}
	var made []string
	if reasons["sa"] != "" {
		made = slices.Clone(serviceAccountFiles)
	}
	for _, p := range pairs {
		if reason := reasons[p.name]; reason != "" {
			made = append(made, p.files()...)
			if reason != missing {
				notef("renewing %s.crt: %s", filepath.Join(component.PKIDir, p.name), reason)
			}
		}
	}
	return copyFiles(stagingDir, component.PKIDir, made)
}

func copyFiles(from, to string, names []string) error {
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(from, name))
		if err != nil {
			return err
		}
		mode := os.FileMode(0o644)
		if filepath.Ext(name) == ".key" {
			mode = 0o600
		}
		if _, err := host.WriteFile(filepath.Join(to, name), data, mode); err != nil {
			return err
		}
	}
	return nil
}

func ensureKubeconfig(ctx context.Context, id identity, want kube.Kubeconfig, phases []byte, now time.Time, notef host.Notef) error {
	have, cert, err := loadKubeconfig(id.path)
	reason := unfit(cert, err, now)
	if reason == "" && (cert.Subject.CommonName != id.user || !bytes.Equal(have.CA, want.CA)) {
		reason = "it is for another name or cluster"
	}
	if reason != "" {
		if reason != missing {
			notef("renewing %s: %s", id.path, reason)
		}
		arguments := []string{"kubeconfig", "user", "--client-name=" + id.user}
		if id.group != "" {
			arguments = append(arguments, "--org="+id.group)
		}
		made, err := kubeadm.Run(ctx, phases, arguments...)
		if err != nil {
			return err
		}
		if have, err = kube.DecodeKubeconfig([]byte(made)); err != nil {
			return fmt.Errorf("kubeadm's kubeconfig for %s: %w", id.user, err)
		}
		if id.path == component.KubeletKubeconfig {
			// The kubelet would prefer its own copy, made for the old name.
			if _, err := host.Remove(KubeletCertificate); err != nil {
				return err
			}
		}
	} else if have.Server == want.Server {
		return os.Chmod(id.path, 0o600)
	}
	want.Cert, want.Key = have.Cert, have.Key
	data, err := want.Encode()
	if err != nil {
		return err
	}
	_, err = host.WriteFile(id.path, data, 0o600)
	return err
}
