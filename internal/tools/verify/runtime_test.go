package verify_test

import (
	"bytes"
	"slices"
	"testing"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/pack/sbom"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
)

func TestRuntimeAndInstaller(t *testing.T) {
	t.Parallel()
	dist := releasetest.New(t, "components: [kubelet]\nruntime: true").Build("bin", "bundle", "installer", "sbom")
	wantWhole(t, dist)
	installer, bundle, document := artefact.Installer(arch), artefact.Bundle(arch), sbom.Path(sbom.Runtime, arch)
	for _, c := range []struct {
		file, want string
		damage     func([]byte) []byte
	}{
		{installer, "does not start with the release's " + binDir + "installer-stub", func(data []byte) []byte {
			return bytes.Replace(data, []byte("it runs"), []byte("it errs"), 1)
		}},
		{installer, "names another hyperkube", func(data []byte) []byte {
			data[bytes.Index(data, []byte("hyperkube bundle"))+30] ^= 1
			return data
		}},
		{installer, "cannot be unpacked", func(data []byte) []byte { return data[:len(data)-100] }},
		{bundle, bundled.ArchiveName + ": it is not the runtime that release.json describes", func(data []byte) []byte {
			entries := unpack(t, bundle, data)
			at := slices.IndexFunc(entries, func(e entry) bool { return e.Name == "usr/lib/hyperkube/"+bundled.ArchiveName })
			entries[at].data[100] ^= 1
			return pack(t, bundle, entries)
		}},
		{document, "libmnl0", func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(`"libmnl0"`), []byte(`"other"`)) }},
	} {
		damaged := verifytest.NewCopy(t, dist)
		damaged.Write(c.file, c.damage(damaged.Read(c.file)))
		damaged.Reseal()
		wantProblem(t, check(t, damaged.Dir), c.file, c.want)
	}
}
