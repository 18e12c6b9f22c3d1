package release_test

import (
	"testing"

	"hyperpack/internal/pack/spec"
	"hyperpack/internal/testkit/releasetest"
)

func TestASpecWithNoComponentsTakesThoseOfThePrebuiltFolder(t *testing.T) {
	p := releasetest.New(t, "components: [proxy, kubelet, coredns]")
	setSpec := func(text string) { p.WriteFile(spec.FileName, []byte(text+"\nbase: {keyring: keys.gpg}\n")) }
	setSpec("")
	wantEqual(t, "the components", checkSums(t, p.Build("bin", "config")).Components, []string{"kube-proxy", "kubelet", "coredns"})

	setSpec("components: [proxy, kubelet]")
	_, err := p.Try("bin")
	wantError(t, err, "holds the components")
}
