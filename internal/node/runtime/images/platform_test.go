package images

import (
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func TestAnImageOfAnotherPlatformIsRefusedByBothNames(t *testing.T) {
	on := func(system, arch string) v1.Image {
		return value(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: system, Architecture: arch}))
	}
	for _, c := range []struct {
		archive       []byte
		machine, want string
	}{
		{dockerArchive(on("linux", "arm64")), "amd64", "for linux/arm64, and this machine is linux/amd64"},
		{dockerArchive(on("windows", "amd64")), "amd64", "for windows/amd64, and this machine is linux/amd64"},
		{ociArchive(t, on("linux", "arm64"), "example.test/app:1"), "s390x", "for linux/amd64 and linux/arm64, and this machine is linux/s390x"},
		{ociArchive(t, on("linux", "amd64"), "example.test/app:1"), "arm64", "for linux/amd64, and this machine is linux/arm64"},
		{dockerArchive(on("linux", "aarch64")), "arm64", "<nil>"},
		{dockerArchive(on("linux", "386")), "amd64", "<nil>"},
	} {
		if _, err := fromBytes(t, c.archive, c.machine); !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
