package release_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
)

func TestExtraImagesKeepTheirNamesByDigest(t *testing.T) {
	t.Parallel()
	p, img, repo := releasetest.New(t, ""), randomImage(t, arch), startRegistry(t)+"/app"
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{
		Add: img, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: arch}},
	})
	tag, err := name.NewTag(repo + ":v1")
	must(t, err)
	must(t, remote.WriteIndex(tag, index))
	dir, err := layout.Write(p.Path("layout"), empty.Index)
	must(t, err)
	must(t, dir.AppendIndex(index))
	hash, err := index.Digest()
	must(t, err)
	ofIndex, own := "@"+hash.String(), "@"+digestOf(t, img)

	var written, want, got []string
	for _, each := range []struct{ entry, tag, byDigest string }{
		{"'" + repo + ":v1" + ofIndex + "'", repo + ":v1", repo + ofIndex},
		{"'" + repo + own + "'", repo + ":digest-" + own[8:20], repo + own},
		{"{from: '" + repo + ofIndex + "', name: 'a.test/a:1'}", "a.test/a:1", "a.test/a" + ofIndex},
		{"{from: 'oci:layout', name: 'b" + ofIndex + "'}", "docker.io/library/b:digest-" + hash.Hex[:12], "docker.io/library/b" + ofIndex},
		{"{from: 'oci:layout', name: 'c.test/c:1@sha256:" + strings.Repeat("0", 64) + "'}", "c.test/c:1", ""},
		{"{from: 'oci:layout', name: 'd.test/d:1'}", "d.test/d:1", ""},
	} {
		written, want = append(written, each.entry), append(want, "["+each.tag+"] ["+each.byDigest+"]")
	}
	p.SetSpec("extraImages: [" + strings.Join(written, ", ") + "]")
	built, err := releaseinfo.Read(p.Build("images", "bundle"))
	must(t, err)
	for _, each := range built.Platforms[0].ExtraImages {
		got = append(got, fmt.Sprint(each.Tags, each.ByDigest))
	}
	wantEqual(t, "the names", got, want)
}
