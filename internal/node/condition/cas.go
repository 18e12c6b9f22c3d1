package condition

import (
	"context"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"

	"hyperpack/internal/model/component"
)

const (
	// soon is within a wait of set-up's, so a CA that is valid by then does no harm.
	soon = 2 * time.Minute
	// rotateBefore is when it is time to plan for a CA's end.
	rotateBefore = 365 * 24 * time.Hour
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
		// During a rotation the file holds two, and one that is valid will do.
		valid := slices.DeleteFunc(slices.Clone(certs), func(c *x509.Certificate) bool {
			return now.Add(soon).Before(c.NotBefore) || now.After(c.NotAfter)
		})
		if len(valid) == 0 {
			failed = firstOf(failed, outOfDate(ca.path, certs[0], now).fatalIf(ca.vital))
			continue
		}
		end := slices.MaxFunc(valid, func(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }).NotAfter
		if good = passed("valid, and none is near its end"); end.Sub(now) < rotateBefore {
			warned = firstOf(warned, warning(ca.path+" expires on "+end.Format(time.DateOnly),
				"plan a rotation of the CA; it is not renewed automatically"))
		}
	}
	return firstOf(failed, warned, good)
}

func outOfDate(path string, c *x509.Certificate, now time.Time) Finding {
	const layout = "2006-01-02 15:04 MST"
	clock := ", and the clock says " + now.UTC().Format(layout)
	if now.After(c.NotAfter) {
		return failure(fmt.Sprintf("%s expired at %s%s", path, c.NotAfter.UTC().Format(layout), clock),
			"set the clock right; if it is, put a new certificate for the CA's key there")
	}
	return failure(fmt.Sprintf("%s is not valid until %s%s", path, c.NotBefore.UTC().Format(layout), clock),
		"set the clock right; if it is, the CA was made while a clock was ahead: wait, or start afresh with `hyperkube node reset`")
}
