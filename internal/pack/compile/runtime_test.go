package compile

import (
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/bundled"
	"hyperpack/internal/model/releaseinfo"
)

func TestCompileRuntime(t *testing.T) {
	c := smallCompiler(t)
	if _, err := c.ResolveRuntime(t.Context(), "v2.3.99"); err == nil || !strings.Contains(err.Error(), "cannot get containerd v2.3.99") {
		t.Errorf("a version that does not exist: %v", err)
	}
	lock, err := c.ResolveRuntime(t.Context(), "v2.3.1")
	must(t, err)
	must(t, lock.Validate())
	request := RuntimeRequest{Lock: lock, Arch: runtime.GOARCH}
	request.Toolchain, err = c.goCommand(t.TempDir(), request.Arch, Changes{}).toolchain(t.Context())
	must(t, err)
	c.Offline = true
	built, err := c.BuildRuntime(t.Context(), "tool", request)
	must(t, err)

	binary := install(t, &Programs{Files: map[string]fstree.Content{Hyperkube: built.Files[bundled.Containerd]}})
	if got := says(t, binary, "containerd"); got != "v2.3.1 without zfs" || built.Version != "v2.3.1" {
		t.Errorf("containerd %s says %q", built.Version, got)
	}
	// Kubernetes pins v1.0.0.
	if own := (releaseinfo.Module{Path: "example.test/pinned", Version: "v1.1.0"}); !slices.Contains(built.Modules[bundled.Containerd], own) {
		t.Errorf("it links %v, and not its own pin %v", built.Modules, own)
	}
	again, err := smallCompiler(t).BuildRuntime(t.Context(), "tool", request)
	must(t, err)
	for name, content := range built.Files {
		if again.Files[name].SHA256 != content.SHA256 {
			t.Errorf("in another folder and cache, %s differs", name)
		}
	}

	otherGo, otherSum := request, request
	otherGo.Toolchain = "go1.1"
	otherSum.Lock = &RuntimeLock{Version: lock.Version, Sums: []string{ContainerdModule + " v2.3.1 h1:" + strings.Repeat("A", 43) + "="}}
	for want, request := range map[string]RuntimeRequest{"the lock pins go1.1": otherGo, "checksum mismatch": otherSum} {
		if _, err := c.BuildRuntime(t.Context(), "tool", request); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhichContainerdIsWanted(t *testing.T) {
	older, newer := &RuntimeLock{Version: "v2.3.1"}, &RuntimeLock{Version: "v2.3.100"}
	for _, c := range []struct {
		lock        *RuntimeLock
		named, want string
		update      bool
		pinned      bool
	}{
		{want: DefaultContainerd},
		{lock: older, want: older.Version, pinned: true},
		{lock: older, update: true, want: DefaultContainerd},
		{lock: newer, update: true, want: newer.Version},
		{lock: newer, named: "v2.3.2", want: "v2.3.2"},
		{lock: older, named: older.Version, update: true, want: older.Version},
	} {
		if got, pinned := c.lock.Wanted(c.named, c.update); got != c.want || pinned != c.pinned {
			t.Errorf("%+v: got %s, %t", c, got, pinned)
		}
	}
}
