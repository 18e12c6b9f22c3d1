package releaseinfo

// Runtime is the container runtime that a platform's bundle and OS forms carry.
type Runtime struct {
	// Containerd is the version of its Go module, such as v2.3.7, and Runc that of Debian's package.
	Containerd string `json:"containerd"`
	Runc       string `json:"runc"`
	// SHA256 is the digest of its archive, and so differs between runtimes that differ in any file.
	SHA256 string `json:"sha256"`
	// Size is the room that its files take, unpacked.
	Size int64 `json:"size"`
	// Glibc is empty for a runtime that has its own C library. Otherwise the runtime needs the host's
	// libseccomp, and the host's glibc in this version or a later one, such as 2.38.
	Glibc string `json:"glibc"`
	// Packages are those from which it has a file.
	Packages []Package `json:"packages"`
	// Modules are linked into containerd, ctr or the shim.
	Modules []Module `json:"modules"`
}
