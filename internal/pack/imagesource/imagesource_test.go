package imagesource

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"hyperpack/internal/pack/spec"
)

func value[T any](result T, err error) T {
	if err != nil {
		panic(err)
	}
	return result
}

func TestPinPrefersTheVariantThatEveryMachineRuns(t *testing.T) {
	on := func(arch, variant string) v1.Image {
		return value(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: arch, Variant: variant, RootFS: v1.RootFS{Type: "layers"}}))
	}
	dir := t.TempDir()
	written := value(layout.Write(dir, empty.Index))
	want := map[string]v1.Image{"amd64": on("amd64", ""), "arm64": on("arm64", "v9")}
	for _, img := range []v1.Image{on("amd64", "v3"), want["amd64"], want["arm64"]} {
		value(0, written.AppendImage(img))
	}
	fetcher := Fetcher{Spec: &spec.Spec{}}
	for arch, img := range want {
		if pin, err := fetcher.Pin(spec.Source("oci:"+dir), arch); err != nil || pin.ID.String() != value(img.ConfigName()).String() {
			t.Errorf("%s: got %+v, %v", arch, pin, err)
		}
	}
}
