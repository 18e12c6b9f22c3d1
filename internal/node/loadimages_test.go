package node

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"hyperpack/internal/node/command/cmdutil"
	"hyperpack/internal/testkit/fakenode"
)

func TestAnArchivesImagesAreLoadedAndUnpinned(t *testing.T) {
	const app = "example.test/app:1"
	n, archive := fakenode.New(t), filepath.Join(t.TempDir(), "app.tar")
	if err := tarball.WriteToFile(archive, name.MustParseReference(app), empty.Image); err != nil {
		t.Fatal(err)
	}
	for _, each := range []struct {
		arguments, printed string
		status, pinned     int
	}{
		{archive, "imported", 0, 1},
		{"--unpin gone.tar", "name an archive or an image", 1, 1},
		{"--unpin", "needs an archive", 2, 1},
		{"--unpin " + archive, app + ": unpinned", 0, 0},
		{"--unpin " + app, app + ": was not pinned", 0, 0},
		{"--runtime containerd " + archive, "already there", 0, 1},
		{"--json --unpin " + app, `"unpinned": true`, 0, 0},
		{"--runtime rkt", "unknown runtime", 2, 0},
		{"", "no release is installed", 1, 0},
	} {
		var output strings.Builder
		ctx := cmdutil.WithMachine(t.Context(), n.Machine)
		status := run(ctx, strings.Fields("load-images "+each.arguments), strings.NewReader(""), &output, &output)
		if status != each.status || !strings.Contains(output.String(), each.printed) || len(n.Pinned()) != each.pinned {
			t.Errorf("%+v: status %d, pinned %q: %s", each, status, n.Pinned(), &output)
		}
	}
}
