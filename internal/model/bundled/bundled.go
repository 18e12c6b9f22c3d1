// Package bundled is the container runtime that a release can carry: its one archive in an installed
// release, and the folder that this unpacks to.
//
// Of the host it needs only /bin/sh and mount: it has a C library and a loader of its own.
package bundled

// ArchiveName is the archive's file beside an installed release's release.json, whose platform
// describes it as Runtime. The first release's installer takes a large file only if it has "image" in
// its name, and would drop links and the right to execute, which is why the files travel in an archive.
const ArchiveName = "runtime-image.tar.zst"

// The folders of an unpacked runtime.
const (
	// BinDir holds the runtime itself. It goes first on the runtime's PATH.
	BinDir = "bin"
	// ToolsDir holds a script for each of Tools. It goes last on a PATH, so that the host's own win.
	ToolsDir = "tools"
	// LibexecDir and LibDir hold the programs that those scripts run, and the libraries of those and of Runc.
	LibexecDir = "libexec"
	LibDir     = "lib"
	// LicensesDir holds the licences of all of it.
	LicensesDir = "LICENSES"
)

// Loader runs the programs that are not static. It finds no library of the host's.
const Loader = LibDir + "/ld.so"

// InstallDir is where a node has the folder in use. Runc names its loader and its libraries by this
// path, since it executes a copy of itself with no environment. All else works in any folder.
const InstallDir = "/var/lib/hyperkube/runtime/current"

// The programs in BinDir. All are static but Runc.
const (
	Containerd = "containerd"
	Ctr        = "ctr"
	Shim       = "containerd-shim-runc-v2"
	Runc       = "runc"
)

// ModeVariable names the environment variable that chooses the back end, nft or legacy, of the
// iptables commands that name none. Without it they use nft.
const ModeVariable = "IPTABLES_MODE"

// Tools returns the commands in ToolsDir.
func Tools() []string {
	names := []string{"nft", "ipset"}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, backEnd := range []string{"", "-nft", "-legacy"} {
			names = append(names, family+backEnd, family+backEnd+"-save", family+backEnd+"-restore")
		}
	}
	return names
}
