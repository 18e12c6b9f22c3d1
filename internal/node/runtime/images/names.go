package images

import (
	// The reference package takes only digests whose hash is linked.
	_ "crypto/sha256"
	"fmt"

	"github.com/distribution/reference"
)

// CheckName refuses an invalid image reference.
func CheckName(name string) error {
	if _, err := reference.ParseDockerRef(name); err != nil {
		return fmt.Errorf("%q is not an image name: %w", name, err)
	}
	return nil
}

// fullName spells a name as CRI looks it up: busybox is docker.io/library/busybox:latest, and a tag
// beside a digest is dropped. An invalid name is returned unchanged.
func fullName(name string) string {
	if parsed, err := reference.ParseDockerRef(name); err == nil {
		return parsed.String()
	}
	return name
}
