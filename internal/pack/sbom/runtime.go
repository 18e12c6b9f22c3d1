package sbom

import (
	"fmt"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
)

// Runtime stands in Path for the bundled runtime. No program, and so no image, can have this name.
const Runtime = "carried.runtime"

// ForRuntime returns the SBOM of the bundled runtime. distros names the Debian release of each package
// that is not of base-files' own.
func (on Platform) ForRuntime(
	runtime *releaseinfo.Runtime, programs []Program, packages []debian.Package, distros map[string]string,
) ([]byte, error) {
	d := newDocument(fmt.Sprintf("runtime of hyperkube %s linux/%s", on.Release.Version, on.Arch), on.Release.Created)
	root := d.add(documentID, "DESCRIBES", "Runtime", element{
		Name: Runtime, Version: runtime.Containerd, Purpose: "ARCHIVE", Checksums: sha256Sum(runtime.SHA256),
	})
	for _, program := range programs {
		d.addExecutable(root, "CONTAINS", on, program)
	}
	d.addDebian(root, packages, on.PackageTerms, distros)
	return d.encode()
}
