package images

import (
	// The reference package takes only digests whose hash is linked.
	_ "crypto/sha256"
	"fmt"

	"github.com/distribution/reference"
)

// CheckName refuses what no pod could name as its image.
func CheckName(name string) error {
	if _, err := reference.ParseDockerRef(name); err != nil {
		return fmt.Errorf("%q is not an image name: %w", name, err)
	}
	return nil
}

// fullName spells a name as CRI looks it up: busybox is docker.io/library/busybox:latest, and a tag
// beside a digest is dropped. What is no name stays as it is.
func fullName(name string) string {
	if parsed, err := reference.ParseDockerRef(name); err == nil {
		return parsed.String()
	}
	return name
}
