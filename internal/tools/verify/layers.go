package verify

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"pault.ag/go/debian/control"

	"hyperpack/image"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/lib/oci"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/baseimage"
	"hyperpack/internal/pack/compile"
)

// role says what a layer must hold.
type role string

// Any other role is the name of the separate program that the layer holds.
const (
	foreignLayer role = "(foreign)"
	debianLayer  role = "(debian)"
	binaryLayer  role = "(binary)"
	pauseLayer   role = "(pause)"
)

const imageBinDir = "usr/local/bin"

func (v *verifier) roleOf(position int, config *ocispec.Image, img wanted) role {
	top := position == len(config.RootFS.DiffIDs)-1
	switch history := config.History; {
	case img.extra:
		return foreignLayer
	case top && img.Name == releaseinfo.PauseImage:
		return pauseLayer
	case top && slices.Contains(v.release.Separate(), img.Name):
		return role(img.Name)
	case top:
		return binaryLayer
	case len(config.RootFS.DiffIDs) == 2 && len(history) == 2 && history[0].CreatedBy == "hyperpack" &&
		strings.HasPrefix(history[0].Comment, "debian-iptables"):
		return debianLayer
	}
	return foreignLayer
}

var decompressors = map[string]decompressor{
	ocispec.MediaTypeImageLayer: uncompressed, ocispec.MediaTypeImageLayerGzip: gunzip, ocispec.MediaTypeImageLayerZstd: unzstd,
}

// maxForeignGrowth is a little over what gzip can reach, since other people's layers may hold anything.
const maxForeignGrowth = 1100

// checkLayer reads each layer once, and reports what is wrong with it in every artefact that has it.
func (p place) checkLayer(layer image.Blob, diffID digest.Digest, on platform, r role) {
	name := oci.BlobPath(layer.Digest)
	content, ok := p.blob(name)
	if !ok {
		return
	} else if content.Size != layer.Size {
		p.fail(name, "it has %d bytes, and its manifest says %d", content.Size, layer.Size)
	}
	problems := once(&p.layers, fmt.Sprintln(layer.Digest, layer.MediaType, diffID, on.Arch, r), func() (problems []string) {
		top := place{verifier: p.verifier, collect: func(entry, message string) {
			if len(problems) < maxProblems {
				problems = append(problems, strings.TrimPrefix(entry+": "+message, ": "))
			}
		}}
		if actual, err := top.readLayer(content, layer.MediaType, on, r); err != nil {
			top.fail("", "it cannot be unpacked: %v", err)
		} else if actual != diffID {
			top.fail("", "unpacked, it has the digest %s, and the image's config says %s", actual, diffID)
		}
		return problems
	})
	for _, problem := range problems {
		p.fail(name, "%s", problem)
	}
}

// readLayer checks what a layer holds, and returns the digest of its tar stream.
func (p place) readLayer(content fstree.Content, mediaType string, on platform, r role) (digest.Digest, error) {
	// A layer that may not be passed on is packed like any other.
	decompress, known := decompressors[strings.Replace(oci.LayerType(mediaType), ".nondistributable.", ".", 1)]
	if !known {
		return "", fmt.Errorf("its media type %q is unknown", mediaType)
	}
	packed, err := content.Open()
	if err != nil {
		return "", err
	}
	defer packed.Close()
	digester := digest.SHA256.Digester()
	err = p.unpack(content.Size, func(u *unpacker) error {
		return decompress(packed, func(plain io.Reader) error {
			if u.rootFS = true; r != foreignLayer {
				return u.readTar(io.TeeReader(plain, digester.Hash()))
			}
			_, err := io.Copy(p.interruptible(digester.Hash()), bounded(plain, freeBytes+maxForeignGrowth*content.Size))
			return err
		})
	}, func(tree *fstree.Tree) {
		switch p.tree = tree; r {
		case debianLayer:
			p.checkBase(on)
		case binaryLayer:
			p.checkBinaryLayer(on)
		case pauseLayer:
			p.checkProgram(compile.Pause, on, compile.Pause)
		case foreignLayer:
		default:
			p.checkProgram(path.Join(imageBinDir, string(r)), on, string(r))
		}
	})
	return digester.Digest(), err
}

func (p place) checkBinaryLayer(on platform) {
	binary := path.Join(imageBinDir, compile.Hyperkube)
	p.checkProgram(binary, on, compile.Hyperkube)
	p.checkProgram(compile.GoRunner, on, compile.GoRunner)
	p.link(compile.Hyperkube, binary)
	for _, c := range p.release.Rows() {
		if c.Separate {
			continue
		} else if c.IsCore() {
			p.link(c.Name, binary)
		}
		p.in(imageBinDir).link(c.Name, compile.Hyperkube)
	}
}

// checkBase checks debian-iptables: its libraries, its architecture and its list of packages.
func (p place) checkBase(on platform) {
	p.checkProgram(baseimage.WrapperPath, on, compile.IptablesWrapper)
	if err := baseimage.CheckLibraries(p.tree); err != nil {
		for line := range strings.Lines(err.Error()) {
			p.fail("", "%s", strings.TrimSpace(line))
		}
	}
	for _, entry := range p.entries() {
		// Elsewhere a package may carry firmware, or programs for a virtual machine.
		if entry.Kind != fstree.Regular || entry.Mode&0o111 == 0 && !strings.Contains(entry.Path, ".so") {
			continue
		}
		if machine, isELF := machineOf(entry.Content); isELF && machine != architecture.Of(on.Arch).Machine {
			p.fail(entry.Path, "it is built for %s, not for %s", architecture.NameOf(machine), on.Arch)
		}
	}
	const status = "var/lib/dpkg/status"
	data, ok := p.read(status)
	if !ok {
		return
	}
	var installed []struct{ Package, Version string }
	if err := control.Unmarshal(&installed, bytes.NewReader(data)); err != nil {
		p.fail(status, "%v", err)
		return
	}
	var have []string
	for _, deb := range installed {
		have = append(have, deb.Package+" "+deb.Version)
	}
	p.sameSet(status, "the package", have, on.packages())
}

// packages returns each Debian package as "NAME VERSION".
func (on platform) packages() []string {
	var all []string
	for _, deb := range on.Packages {
		all = append(all, deb.Name+" "+deb.Version)
	}
	return all
}

func machineOf(content fstree.Content) (machine elf.Machine, isELF bool) {
	var header [20]byte
	err := randomAccess(content, func(r *io.SectionReader) error {
		_, err := io.ReadFull(r, header[:])
		return err
	})
	var order binary.ByteOrder = binary.LittleEndian
	if elf.Data(header[elf.EI_DATA]) == elf.ELFDATA2MSB {
		order = binary.BigEndian
	}
	return elf.Machine(order.Uint16(header[18:])), err == nil && bytes.HasPrefix(header[:], []byte(elf.ELFMAG))
}
