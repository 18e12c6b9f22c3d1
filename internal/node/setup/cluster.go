package setup

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/host"
	"hyperpack/internal/node/join"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/kubeadm"
	"hyperpack/internal/node/pki"
	"hyperpack/internal/node/podnet"
	"hyperpack/internal/node/record"
)

// Finish does what needs a running cluster, and waits for the node's health. It returns a line that
// says how the node stands. It needs no lock, so the monitor can help it along.
func (s *Setup) Finish(ctx context.Context) (string, error) {
	if s.node.Mode == kubeenv.Kubeadm && !host.Exists(component.KubeletKubeconfig) {
		verb := "init"
		if s.plan.Settings.JoinToken != "" {
			verb = "join"
		}
		return fmt.Sprintf("ready for `kubeadm %s --config %s`", verb, kubeadm.ConfigFile), nil
	}
	ownControlPlane := s.node.ControlPlane && s.node.Mode != kubeenv.Kubeadm
	if ownControlPlane {
		if err := s.publish(ctx); err != nil {
			return "", err
		}
	}
	bridged, err := Connect(ctx, s.node, s.Timeout, s.Notef)
	if err != nil {
		return "", err
	}
	// The kubelet has its own certificate by now.
	if _, err := host.Remove(component.BootstrapKubeconfig); err != nil {
		return "", err
	}
	if ownControlPlane {
		if err := s.label(ctx); err != nil {
			return "", err
		}
		if err := s.runDNS(ctx); err != nil {
			return "", err
		}
	}
	if err := ApplyAddons(ctx, s.Timeout); err != nil {
		return "", err
	}
	if err := host.Poll(ctx, s.Timeout, func(ctx context.Context) error { return s.healthy(ctx, bridged) }); err != nil {
		return "", fmt.Errorf("the node is not healthy after %s: %w", s.Timeout, err)
	}
	if !bridged {
		return "node " + s.node.Name + " runs, and leaves its pods' network to another CNI", nil
	}
	return "node " + s.node.Name + " is Ready", nil
}

// asAdmin retries a request by the cluster's administrator.
func (s *Setup) asAdmin(ctx context.Context, do func(context.Context, *kube.Client) error) error {
	admin, err := kube.FromFile(pki.SuperAdminKubeconfig)
	if err != nil {
		return err
	}
	defer admin.Close()
	return host.Poll(ctx, s.Timeout, func(ctx context.Context) error { return do(ctx, admin) })
}

func (s *Setup) publish(ctx context.Context) error {
	ca, err := os.ReadFile(component.CAFile)
	if err != nil {
		return err
	}
	s.Notef("waiting for the API server")
	return s.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		// In pods mode the kubelet starts the others, so its fault explains theirs.
		for _, name := range []string{component.Kubelet, component.Etcd, component.APIServer} {
			if server, runs := s.node.Server(name); runs {
				if err := probe(ctx, server); err != nil {
					return err
				}
			}
		}
		return join.Publish(ctx, admin, "https://"+s.node.APIServer, ca)
	})
}

func probe(ctx context.Context, server record.Server) error {
	if err := record.Probe(ctx, server.Ready); err != nil {
		return fmt.Errorf("%s: %w; see `%s`", server.Name, err, server.Log())
	}
	return nil
}

func (s *Setup) label(ctx context.Context) error {
	return s.asAdmin(ctx, func(ctx context.Context, admin *kube.Client) error {
		return admin.LabelNode(ctx, s.node.Name, "node-role.kubernetes.io/control-plane")
	})
}

// runDNS acts only when its input changes, so that an operator's edits to CoreDNS outlive a boot.
func (s *Setup) runDNS(ctx context.Context) error {
	if !kubeadm.HasCoreDNS(s.Slot.Release) {
		return nil
	}
	config, err := s.kubeadm().ForPhases(component.PKIDir)
	if err != nil {
		return err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256(config))
	if digest == s.node.DNS {
		return nil
	}
	s.Notef("setting up CoreDNS")
	ctx, cancel := context.WithTimeout(ctx, s.Timeout)
	defer cancel()
	if _, err := kubeadm.Run(ctx, config, "init", "phase", "addon", "coredns", "--kubeconfig="+pki.SuperAdminKubeconfig); err != nil {
		return err
	}
	// Read again, since another run may have written the record meanwhile.
	latest, err := record.Read()
	if err != nil {
		return err
	}
	latest.DNS = digest
	return latest.Write()
}

// ApplyAddons applies the add-ons' objects that set-up has written.
func ApplyAddons(ctx context.Context, limit time.Duration) error {
	files, err := render.Generated("/")
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.Kind != render.Objects {
			continue
		}
		kubectl := host.Command{Path: host.Self, Args: []string{
			component.Kubectl, "apply", "--server-side", "--force-conflicts", "--field-manager=hyperkube", "--kubeconfig=" + pki.AdminKubeconfig(), "--filename=" + file.Path,
		}}
		// Retried, since an object may be of a kind that the one before it defines.
		if err := host.Poll(ctx, limit, func(context.Context) error { _, err := kubectl.Run(ctx); return err }); err != nil {
			return fmt.Errorf("add-on %s: %w", strings.TrimSuffix(filepath.Base(file.Path), ".yaml"), err)
		}
	}
	return nil
}

// Connect waits until the node is registered, and gives its pods the bridge network unless they are
// to have another. It reports whether they have the bridge.
func Connect(ctx context.Context, node *record.Node, limit time.Duration, notef host.Notef) (bridged bool, err error) {
	err = host.Poll(ctx, limit, func(ctx context.Context) error {
		registered, err := record.Registered(ctx, node.Name)
		if kube.Refused(err, http.StatusNotFound) || errors.Is(err, os.ErrNotExist) {
			return errors.New("the kubelet has not registered the node; see `journalctl -u kubelet`")
		} else if err != nil {
			return fmt.Errorf("asking the API server for this node: %w", err)
		}
		other, err := podnet.Other(podnet.ConfigDir)
		if err != nil {
			return err
		}
		if bridged = other == "" && !node.NoBridge; !bridged {
			_, err := host.Remove(filepath.Join(podnet.ConfigDir, podnet.FileName))
			return err
		}
		if len(registered.Spec.PodCIDRs) == 0 {
			return errors.New("kube-controller-manager has given the node no pod range; see its log, or bring another CNI and set KUBE_BRIDGE to false")
		}
		mtu := 0
		for _, address := range registered.Status.Addresses {
			mtu = max(mtu, mtuAt(address.Address))
		}
		changed, err := podnet.Write(podnet.ConfigDir, registered.Spec.PodCIDRs, mtu)
		if changed {
			notef("pods get addresses from %s", strings.Join(registered.Spec.PodCIDRs, " and "))
		}
		return err
	})
	return bridged, err
}

func (s *Setup) healthy(ctx context.Context, bridged bool) error {
	for _, server := range s.node.Servers {
		if err := probe(ctx, server); err != nil {
			return err
		}
	}
	registered, err := record.Registered(ctx, s.node.Name)
	if err != nil {
		return err
	}
	if reported := registered.Status.NodeInfo.KubeletVersion; reported != s.Slot.Release.Version {
		return fmt.Errorf("the kubelet still reports %s; see `journalctl -u kubelet`", reported)
	}
	// Another CNI may be waiting for set-up to finish, so its absence is no failure.
	if bridged {
		return kube.NotReady(registered)
	}
	return nil
}
