package render

import (
	"strconv"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

const (
	// RequestCertificateFlag makes a kubelet ask the cluster for its serving certificate.
	RequestCertificateFlag = "rotate-server-certificates"
	// VerifyKubeletsFlag makes the API server verify those certificates.
	VerifyKubeletsFlag = "kubelet-certificate-authority"
)

// Kubelets is what is known of the kubelets' serving certificates.
type Kubelets struct {
	// OwnCertificate says that a drop-in gives this node's kubelet a certificate of the operator's.
	OwnCertificate bool
	// SkipVerify says that another node's kubelet has none from the cluster.
	SkipVerify bool
	// NoCAKey says that kubeadm runs this control plane with an external CA, so the cluster signs nothing.
	NoCAKey bool
}

// servingFlags are the defaults by which kubelets get serving certificates, and the API server verifies them.
func (n *node) servingFlags(name string) flaglist.List {
	if n.portable {
		return nil
	}
	given := n.ownFlags(component.Kubelet)
	// metrics-server accepts no certificate but the cluster's.
	requests := n.cluster.Has(builtin.Metrics) ||
		n.cluster.SignsKubelets && !n.host.Kubelets.OwnCertificate && !given.Has("tls-cert-file")
	otherCA := SignsWithOtherCA(n.ownFlags(component.ControllerManager))
	switch {
	case name == component.Kubelet && requests:
		return flaglist.List{flaglist.New(RequestCertificateFlag, "true")}
	case name == component.APIServer && requests && !n.host.Kubelets.SkipVerify && !otherCA &&
		(!given.Has(RequestCertificateFlag) || RequestsCertificate(given)):
		return flaglist.List{flaglist.New(VerifyKubeletsFlag, component.CAFile)}
	}
	return nil
}

// RequestsCertificate reports whether a kubelet with these flags asks the cluster for its serving certificate.
func RequestsCertificate(kubelet flaglist.List) bool {
	value, given := kubelet.Lookup(RequestCertificateFlag)
	on, err := strconv.ParseBool(value)
	// The flag alone means true.
	return given && (on || err != nil)
}

// SignsWithOtherCA reports whether a controller manager with these flags has a CA of the operator's for kubelets.
func SignsWithOtherCA(controllerManager flaglist.List) bool {
	return controllerManager.Has("cluster-signing-kubelet-serving-cert-file")
}
