package release_test

import (
	"os"
	"testing"

	"hyperpack/internal/testkit/debiantest"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/release"
)

func TestFewerPlatformsNeverCostThePrograms(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "platforms: [linux/amd64, linux/arm64]")
	before := snapshot(t, p.Build("bin"))
	p.Options.Prebuilt, p.Options.Platforms = []string{p.Path("dist/bin")}, []string{"linux/amd64"}
	_, err := p.Try("config")
	wantError(t, err, "linux/arm64, which --platform would remove")
	wantEqual(t, "the folder", snapshot(t, p.Options.OutDir), before)

	p.SetSpec("platforms: [linux/amd64]")
	after := snapshot(t, p.Build("config"))
	wantEqual(t, "amd64", after["bin/linux/amd64/hyperkube"], before["bin/linux/amd64/hyperkube"])
	wantEqual(t, "arm64", after["bin/linux/arm64"], "")
}

func TestStaleImagesAreNotBuiltOnlyToBeDropped(t *testing.T) {
	p := releasetest.New(t, "")
	p.Build("image/etcd")
	t.Setenv("PATH", "")
	p.Mirror.Publish(debiantest.Package{Name: "netbase", Version: "2.0-1"})
	_, err := release.Lock(t.Context(), p.Options.Inputs, true)
	must(t, err)
	// The new package has not been downloaded, and config does not need it.
	p.Options.Offline = true
	wantEqual(t, "the stale image", snapshot(t, p.Build("config"))[binDir+"/etcd.tar"], "")
}

func TestASignatureStaysForAsLongAsItHolds(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	signature := func() string { return snapshot(t, p.Build("config"))["SHA256SUMS.sig"] }

	p.Sign()
	first := signature()
	if first == "" {
		t.Fatal("there is no signature")
	}
	wantEqual(t, "signed again", signature(), first)
	p.Options.SignKey = ""
	must(t, os.Chmod(p.Path("dist/SHA256SUMS"), 0o664))
	wantEqual(t, "with no key, and the same sums written again", signature(), first)
	p.SetSpec("revision: 2")
	wantEqual(t, "with no key and other sums", signature(), "")

	p.WriteFile("dist/SHA256SUMS.sig", []byte("made elsewhere"))
	p.SetSpec("revision: 3")
	p.Build("config")
	wantEqual(t, "somebody else's", string(readFile(t, p.Path("dist/SHA256SUMS.sig"))), "made elsewhere")
}
