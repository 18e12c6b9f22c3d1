package releaseinfo

import "cmp"

// Changes is how a binary differs from upstream's source. It is the same in release.json, build.json
// and, but for FIPS, the lock.
type Changes struct {
	// Patches is in the order in which they were applied.
	Patches []Patch `json:"patches,omitempty"`
	// Modules holds each linked module that left Kubernetes' pin, sorted by path.
	Modules []ModuleChange `json:"modules,omitempty"`
	// FIPS is the version of Go's FIPS 140-3 module, such as v1.0.0; empty without it.
	FIPS string `json:"fips,omitempty"`
	// Programs is sorted by name.
	Programs []Program `json:"programs,omitempty"`
}

// Patch is one patch file.
type Patch struct {
	// Name is the file's name, without its folder.
	Name string `json:"name"`
	// SHA256 is of the text as UTF-8 with LF line ends, so that a checkout's line ends change nothing.
	SHA256 string `json:"sha256"`
	// Files reach the binary, and Skipped do not. Both hold sorted paths in the Kubernetes repository.
	Files   []string `json:"files"`
	Skipped []string `json:"skipped,omitempty"`
	// Modules holds the Go modules that Files belong to, which the binary's build info calls unchanged.
	Modules []string `json:"modules,omitempty"`
	// Fixes holds the IDs of the advisories that the spec says it fixes. They change no binary, so build.json and the
	// lock leave them out.
	Fixes []string `json:"fixes,omitempty"`
}

// BySpec is the By of a module that the spec names.
const BySpec = "spec"

// ModuleChange is a linked Go module that is not what Kubernetes pins.
type ModuleChange struct {
	Path string `json:"path"`
	// From is the version that would have been linked; empty if the module is new.
	From string `json:"from,omitempty"`
	// To is the version that is linked, of Fork if there is one; empty for a folder.
	To   string `json:"to,omitempty"`
	Fork string `json:"fork,omitempty"`
	// Hash is the h1: hash of the module's files, as in go.sum.
	Hash string `json:"hash"`
	// By says what moved it: BySpec, a patch's name, or the path of a moved module that needs it.
	By string `json:"by"`
}

// Source says where the module now comes from: VERSION, FORK@VERSION or "a folder".
func (m ModuleChange) Source() string {
	if m.Fork != "" {
		return m.Fork + "@" + m.To
	}
	return cmp.Or(m.To, "a folder")
}
