package sbom

import (
	"cmp"
	"debug/buildinfo"
	"fmt"
	"io"
	"net/url"
	"strings"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
	"hyperpack/internal/pack/licenses"
)

// Programs stands in Path for the programs outside any image: bin/ and the tarballs.
const Programs = "programs"

// Path returns where a release keeps the SBOM of an image, or of Programs.
func Path(subject, arch string) string { return artefact.SBOM(subject, arch) }

// Program is a Go program.
type Program struct {
	Name, SHA256 string
	// Version is empty for the release's.
	Version string
	Modules []releaseinfo.Module
}

// ReadModules returns the Go release and the published modules that a program says it links.
func ReadModules(program io.ReaderAt) ([]releaseinfo.Module, error) {
	info, err := buildinfo.Read(program)
	if err != nil {
		return nil, err
	}
	modules := []releaseinfo.Module{{Path: "stdlib", Version: info.GoVersion}}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Replace != nil {
			module = module.Replace
		}
		if strings.HasPrefix(module.Version, "v") {
			modules = append(modules, releaseinfo.Module{Path: module.Path, Version: module.Version})
		}
	}
	return modules, nil
}

// Image is one of the release's own images.
type Image struct {
	// Image has the digest under which a registry holds it.
	releaseinfo.Image
	Programs []Program
	// Debian is empty unless the base is debian-iptables.
	Debian []debian.Package
	// Base is a base from outside, of which only the name and digest are known.
	Base *releaseinfo.Image
}

// Platform is what the SBOMs of one architecture share.
type Platform struct {
	Release *releaseinfo.Release
	Arch    string
	// ModuleTerms is by module path, and PackageTerms by the name of a Debian package.
	ModuleTerms, PackageTerms map[string]licenses.Terms
}

// ForPrograms returns the SBOM of the platform's programs.
func (on Platform) ForPrograms(programs []Program) ([]byte, error) {
	d := newDocument(fmt.Sprintf("hyperkube %s linux/%s", on.Release.Version, on.Arch), on.Release.Created)
	for _, program := range programs {
		d.addProgram(documentID, "DESCRIBES", on, program)
	}
	return d.encode()
}

// ForImage returns the SBOM of one image.
func (on Platform) ForImage(img Image) ([]byte, error) {
	release, arch := on.Release, on.Arch
	d := newDocument(img.Tags[0]+" linux/"+arch, release.Created)
	repository := release.Registry + "/" + img.Name
	root := d.add(documentID, "DESCRIBES", "Image", element{
		Name: repository, Version: release.Tag, Purpose: "CONTAINER", Comment: idComment + img.ID,
		Checksums: sha256Sum(strings.TrimPrefix(img.Digest, "sha256:")),
		References: purl(PackageURL("oci", img.Name, img.Digest, url.Values{
			"arch": {arch}, "repository_url": {repository}, "tag": {release.Tag},
		})),
	})
	if img.Base != nil {
		d.add(root, "DESCENDANT_OF", "Base", element{
			Name: img.Base.Name, Version: img.Base.Digest, Purpose: "CONTAINER",
			Comment: "A base from outside the release. What it holds is not listed here.",
		})
	}
	for _, program := range img.Programs {
		d.addProgram(root, "CONTAINS", on, program)
	}
	d.addDebian(root, img.Debian, on.PackageTerms, nil)
	return d.encode()
}

const idComment = "Image ID "

func (d *document) addProgram(from, relation string, on Platform, program Program) {
	d.addChanges(d.addExecutable(from, relation, on, program), program, on)
}

// addExecutable lists a program with the modules that it links, and returns its ID.
func (d *document) addExecutable(from, relation string, on Platform, program Program) string {
	id := d.add(from, relation, "Program", element{
		Name: program.Name, Version: cmp.Or(program.Version, on.Release.Version),
		Purpose: "APPLICATION", Checksums: sha256Sum(program.SHA256),
	})
	for _, module := range program.Modules {
		d.add(id, "DEPENDS_ON", "Go", element{
			Name: module.Path, Version: module.Version, Purpose: "LIBRARY",
			License: d.declare(on.ModuleTerms[module.Path]), References: purl(ModuleURL(module)),
		})
	}
	return id
}

func (d *document) addDebian(root string, packages []debian.Package, terms map[string]licenses.Terms, distros map[string]string) {
	// base-files has the release's number, which scanners need to choose the right advisories.
	var number string
	for _, p := range packages {
		if p.Name == "base-files" {
			number, _, _ = strings.Cut(strings.ReplaceAll(p.Version, "+", "."), ".")
			d.add(root, "CONTAINS", "OperatingSystem", element{Name: "debian", Version: number, Purpose: "OPERATING_SYSTEM"})
		}
	}
	for _, p := range packages {
		qualifiers := url.Values{"arch": {p.Arch}}
		if distro := distros[p.Name]; distro != "" {
			qualifiers.Set("distro", distro)
		} else if number != "" {
			qualifiers.Set("distro", "debian-"+number)
		}
		// Debian's advisories go by source package.
		if p.SourceVersion != p.Version {
			qualifiers.Set("upstream", p.Source+"@"+p.SourceVersion)
		} else if p.Source != p.Name {
			qualifiers.Set("upstream", p.Source)
		}
		d.add(root, "CONTAINS", "Deb", element{
			Name: p.Name, Version: p.Version, Supplier: "Organization: Debian", Purpose: "LIBRARY", Checksums: sha256Sum(p.SHA256),
			Source:  "built package from: " + p.Source + " " + p.SourceVersion,
			License: d.declare(terms[p.Name]), References: purl(PackageURL("deb", "debian/"+p.Name, p.Version, qualifiers)),
		})
	}
}
