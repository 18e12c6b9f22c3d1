package diff

import (
	"crypto/sha256"
	"fmt"

	"hyperpack/internal/lib/checksums"
)

// productParts shows files and defaults by their digests alone, since they may hold secrets.
func productParts(s side) map[string]string {
	sum := func(data []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(data)) }
	parts := map[string]string{}
	if s.Product != nil {
		parts["product"] = s.Product.String()
	}
	for _, file := range s.NodeFiles {
		parts["file "+file.Path] = sum(file.Content)
	}
	for key, value := range s.KubeEnv {
		parts["kube-env default "+key] = sum([]byte(value))
	}
	for _, text := range s.Trust {
		name := "that cannot be read"
		if key, err := checksums.ParsePublicKey("", []byte(text)); err == nil {
			name = checksums.KeyName(key)
		}
		parts["trusted key "+name] = "included"
	}
	return parts
}
