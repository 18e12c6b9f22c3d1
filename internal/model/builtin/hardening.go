package builtin

import "hyperpack/internal/model/envvalue"

// Hardening is a profile of stricter settings for every server.
type Hardening string

// The values of KUBE_HARDENING.
const (
	NoHardening Hardening = "none"
	CIS         Hardening = "cis"
)

// HardeningKey chooses the profile.
var HardeningKey = NewKey("KUBE_HARDENING", NoHardening, func(text string) (Hardening, error) { return envvalue.OneOf(text, NoHardening, CIS) })

// Hardened reports whether the cluster follows the CIS Kubernetes Benchmark.
func (s Settings) Hardened() bool { return HardeningKey.In(s) == CIS }

// StrongCiphers are a hardened server's for TLS 1.2. A FIPS build has them all.
const StrongCiphers = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384," +
	"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
