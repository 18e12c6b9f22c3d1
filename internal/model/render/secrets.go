package render

import (
	"errors"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
)

// EncryptionFlag names the API server's file of keys.
const EncryptionFlag = "encryption-provider-config"

// Secrets says how a control plane is to store Secrets.
type Secrets string

// With all but NoKey, the API server reads component.EncryptionFile.
const (
	// NoKey is for a cluster that has never encrypted them, or does by the operator's own flag.
	NoKey     Secrets = ""
	AsTheyAre Secrets = "as they are"
	Encrypt   Secrets = "encrypt"
	Decrypt   Secrets = "decrypt"
)

// chooseSecrets decides that. An upgrade changes nothing, since it may yet go back to a release that cannot decrypt.
func (n *node) chooseSecrets() error {
	s := &n.settings
	given := s.EncryptSecrets != nil
	on := given && *s.EncryptSecrets
	switch {
	case !s.ControlPlane:
		return nil
	case n.spec[component.APIServer].Has(EncryptionFlag) || s.Args[component.APIServer].Has(EncryptionFlag):
		if on {
			n.warnings = append(n.warnings, "KUBE_ENCRYPT_SECRETS is not used, since kube-apiserver has your own --"+EncryptionFlag)
		}
		return nil
	case s.Mode == kubeenv.Kubeadm && on:
		return errors.New("KUBE_ENCRYPT_SECRETS is for `pods` and `units` mode; " +
			"with kubeadm, give the API server your own --" + EncryptionFlag)
	case s.Mode == kubeenv.Kubeadm:
		return nil
	}
	if n.host.HasSecretsKey {
		n.secrets = AsTheyAre
	}
	switch {
	case n.host.Upgrading:
		if on && !n.host.HasSecretsKey {
			n.warnings = append(n.warnings, "an upgrade turns nothing on; "+
				"for KUBE_ENCRYPT_SECRETS, run `hyperkube node configure` after it")
		}
	// An outside etcd may already serve API servers that have no key.
	case on, !given && n.host.NewCluster && MakesCluster(s) && len(s.EtcdServers) == 0:
		n.secrets = Encrypt
	case given && n.host.HasSecretsKey:
		n.secrets = Decrypt
	}
	return nil
}
