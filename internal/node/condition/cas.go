package condition

import (
	"context"
	"crypto/x509"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/auth/pki"
)

// probeCAs compares the dates of the certificate authorities with the clock.
func probeCAs(_ context.Context, s *Subject) Finding {
	_, runsEtcd := s.server(component.Etcd)
	now := s.Clock.Now()
	var failed, warned, good Finding
	for _, ca := range []struct {
		path  string
		vital bool
	}{{component.CAFile, true}, {component.PKIDir + "/etcd/ca.crt", runsEtcd}, {component.PKIDir + "/front-proxy-ca.crt", false}} {
		certs, err := cert.CertsFromFile(s.Path(ca.path))
		if err != nil {
			continue
		}
		if old, is := pki.OutOfDateCA(ca.path, s.Text(ca.path), now); is {
			// On a node, this is the condition "clock", and set-up may renew the CA.
			if !s.SetUp {
				failed = firstOf(failed, failure(old.Against(now), "set the clock right. If it is, put a valid certificate for the CA's key there, "+
					"or start afresh with `hyperkube node reset`").fatalIf(ca.vital))
			}
			continue
		}
		end := slices.MaxFunc(certs, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
		if good = passed("valid, and none is near its end"); end.Sub(now) < pki.RenewCABefore {
			warned = firstOf(warned, warning(ca.path+" expires on "+end.Format(time.DateOnly),
				"outside kubeadm mode, set-up renews a CA that signed itself; for any other, put a new certificate for its key there"))
		}
	}
	return firstOf(failed, warned, good)
}
