package cli_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"hyperpack/internal/pack/compile"
	"hyperpack/internal/testkit/releasetest"
)

// bomb returns a small .tar.gz whose one file is 4 GiB of zeros, as many gzip members.
func bomb(t *testing.T, name string) []byte {
	pack := func(data []byte) []byte {
		var packed bytes.Buffer
		z := gzip.NewWriter(&packed)
		_, err := z.Write(data)
		must(t, err)
		must(t, z.Close())
		return packed.Bytes()
	}
	var header bytes.Buffer
	must(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Size: 4 << 30}))
	return append(pack(header.Bytes()), bytes.Repeat(pack(make([]byte, 4<<20)), 1024)...)
}

func TestAbsurdInputIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	p := releasetest.New(t, "")
	refuses := func(want string, args ...string) {
		t.Helper()
		// The cap, in KiB, counts all writable mappings, the threads' stacks among them.
		cmd := exec.Command("sh", append([]string{"-c", `ulimit -d 524288 && exec hyperpack "$@"`, "sh"}, args...)...)
		cmd.Dir = p.Dir
		cmd.Env = append(os.Environ(), "GOMAXPROCS=2", "HOME="+p.Dir, "XDG_CACHE_HOME=", "HYPERPACK_SNAPSHOT=", "HYPERPACK_MIRROR="+p.Mirror.URL)
		if out, _ := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(string(out), want) {
			t.Errorf("%v: %v, want an error that says %q:\n%.2000s", args, cmd.ProcessState, want, out)
		}
	}
	p.Build("tarball/client", "config")
	refuses("larger than the limit", "build", "-f", "/dev/zero")
	refuses("MiB", "render", "dist", "--env", "/dev/zero", "--root", "out")

	client := "kubernetes-client-linux-" + runtime.GOARCH + ".tar.gz"
	p.WriteFile("dist/"+client, bomb(t, "kubernetes/client/bin/kubectl"))
	refuses(client, "verify", "dist")

	p.SetPrebuilt(runtime.GOARCH, compile.LicensesFile, bomb(t, "LICENSES/LICENSE"))
	refuses("unpacks to more than", "build", "--prebuilt=prebuilt", "--only=tarball/client")

	p.WriteFile("app.tar", bomb(t, "index.json"))
	p.SetSpec("extraImages: ['docker-archive:app.tar']")
	refuses("uncompressed tar", "build", "--prebuilt=prebuilt", "--only=images")
}
