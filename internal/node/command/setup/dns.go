package setup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/kubeadm"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/state"
)

// dnsPhase deploys a CoreDNS that the release carries. It acts only when its input changes, so that an
// operator's edits outlive a boot.
func dnsPhase() phase { return newPhase("dns", observeNothing, planDNS) }

func planDNS(w *want, _ struct{}) ([]machine.Action, error) {
	image := kubeadm.CoreDNSImage(w.Slot.Release)
	if image == "" || !w.ownsCluster() {
		return nil, nil
	}
	config, err := w.kubeadm().ForPhases(component.PKIDir)
	digest := fmt.Sprintf("%x", sha256.Sum256(config))
	if err != nil || digest == w.Node.DNS {
		return nil, err
	}
	return []machine.Action{deployDNS{config: config, digest: digest, image: image, limit: w.Timeout}}, nil
}

type deployDNS struct {
	config        []byte
	digest, image string
	limit         time.Duration
}

func (a deployDNS) String() string { return "deploy " + a.image }

func (a deployDNS) Do(ctx context.Context, m *machine.Machine) error {
	m.Notef("setting up CoreDNS")
	ctx, cancel := context.WithTimeout(ctx, a.limit)
	defer cancel()
	_, err := kubeadm.Run(ctx, m, a.config, "init", "phase", "addon", "coredns", "--kubeconfig="+m.Path(pki.SuperAdminKubeconfig))
	// kubeadm touches nothing if it cannot migrate the configuration of the version that runs.
	if err != nil && strings.Contains(err.Error(), "unable to get list of changes to the configuration") {
		m.Notef("kubeadm does not know the CoreDNS that runs, so its configuration stays as it is")
		err = kube.As(m, pki.SuperAdminKubeconfig, func(admin *kube.Client) error {
			return admin.Merge(ctx, "/apis/apps/v1/namespaces/kube-system/deployments/coredns",
				fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"coredns","image":%q}]}}}}`, a.image))
		})
	}
	if err != nil {
		return err
	}
	return state.UpdateNode(m, func(node *state.Node) { node.DNS = a.digest })
}
