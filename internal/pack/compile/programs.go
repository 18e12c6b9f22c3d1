package compile

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/sbom"
)

// The files of a compile, as they are named in a release's bin/linux/ARCH.
const (
	Hyperkube       = "hyperkube"
	Pause           = "pause"
	GoRunner        = "go-runner"
	IptablesWrapper = "iptables-wrapper"
	// InstallerStub starts the self-installing file. The first releases have none.
	InstallerStub = "installer-stub"
	LicensesFile  = "licenses.tar.gz"
	// FlagsFile is absent after a cross-build, whose binary cannot be run.
	FlagsFile = flagcheck.FileName
	InfoFile  = "build.json"
	// ImportsFile is for an audit. The first releases have none.
	ImportsFile = "imports.json"
	// SumSuffix names the file that holds another's SHA-256.
	SumSuffix = ".sha256"
)

// Executables are the files of every compile that are programs. A spec may add separate ones.
var Executables = []string{Hyperkube, Pause, GoRunner, IptablesWrapper}

const (
	infoFormat = 1
	// buildIDPrefix and the version make up the binary's build ID. With -trimpath Go records no
	// linker flags, so this is how a stamp is read without running the binary.
	buildIDPrefix = "hyperkube/"
)

// Info is build.json: what a set of programs was compiled from.
type Info struct {
	Format     int                     `json:"format"`
	Version    string                  `json:"version"`
	Components []string                `json:"components"`
	Etcd       string                  `json:"etcd,omitempty"`
	Kubeadm    releaseinfo.KubeadmTags `json:"kubeadm"`
	releaseinfo.Changes
}

func newInfo(request Request) Info {
	info := Info{Format: infoFormat, Version: request.Version, Kubeadm: request.Lock.Kubeadm}
	for _, c := range request.Components {
		info.Components = append(info.Components, c.Name)
	}
	if slices.Contains(info.Components, component.Etcd) {
		info.Etcd = request.Lock.Etcd()
	}
	return info
}

func (i Info) write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(i)
}

// ReadInfo reads a build.json.
func ReadInfo(file fstree.Content) (info Info, err error) {
	data, err := file.ReadAll()
	if err != nil {
		return info, err
	}
	if err := json.Unmarshal(data, &info); err != nil {
		return info, fmt.Errorf("%s: %w", InfoFile, err)
	}
	if info.Format != infoFormat {
		return info, fmt.Errorf("%s has format %d, and this hyperpack reads %d; use a newer hyperpack", InfoFile, info.Format, infoFormat)
	}
	return info, nil
}

// Programs is the outcome of a compile for one architecture.
type Programs struct {
	Info
	Files   map[string]fstree.Content
	Modules []releaseinfo.Module
}

func newPrograms(files map[string]fstree.Content) (*Programs, error) {
	programs := &Programs{Files: files}
	var err error
	if programs.Info, err = ReadInfo(files[InfoFile]); err != nil {
		return nil, err
	}
	programs.Modules, err = LinkedModules(Hyperkube, files[Hyperkube])
	return programs, err
}

// LinkedModules lists the Go modules that a binary says it links.
func LinkedModules(name string, binary fstree.Content) ([]releaseinfo.Module, error) {
	file, err := binary.Open()
	if err != nil {
		return nil, err
	}
	defer file.Close()
	modules, err := sbom.ReadModules(file.(io.ReaderAt))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return modules, nil
}

// LoadPrebuilt takes the programs from one platform's folder of an earlier release, and checks them.
func LoadPrebuilt(store *cache.Cache, dir, arch string) (*Programs, error) {
	var stamped string
	for _, name := range Executables {
		version, err := Inspect(filepath.Join(dir, name), arch)
		if err != nil {
			return nil, err
		}
		if name == Hyperkube {
			stamped = version
		}
	}
	if stamped == "" {
		return nil, fmt.Errorf("%s is unstamped: it carries no version, so `hyperpack build` did not compile it",
			filepath.Join(dir, Hyperkube))
	}
	files := map[string]fstree.Content{}
	optional := []string{FlagsFile, ImportsFile, InstallerStub}
	load := func(name string) (err error) {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) && slices.Contains(optional, name) {
			return nil
		} else if name == InstallerStub {
			if _, err := Inspect(path, arch); err != nil {
				return err
			}
		}
		files[name], err = loadChecked(store, path)
		return err
	}
	for _, name := range slices.Concat([]string{InfoFile, LicensesFile}, optional, Executables) {
		if err := load(name); err != nil {
			return nil, err
		}
	}
	programs, err := newPrograms(files)
	if err != nil {
		return nil, err
	} else if programs.Version != stamped {
		return nil, fmt.Errorf("in %s, %s is stamped %s but %s says %s", dir, Hyperkube, stamped, InfoFile, programs.Version)
	}
	for _, name := range programs.Separate() {
		if err := component.CheckName(name); err != nil {
			return nil, fmt.Errorf("%s: %w", InfoFile, err)
		}
		_, err := Inspect(filepath.Join(dir, name), arch)
		if err := cmp.Or(err, load(name)); err != nil {
			return nil, err
		}
	}
	return programs, nil
}

func loadChecked(store *cache.Cache, path string) (fstree.Content, error) {
	content, err := fstree.FromFile(path)
	if err == nil {
		content.SHA256, err = checkedSum(store, path)
	}
	return content, err
}

func checkedSum(store *cache.Cache, path string) (string, error) {
	text, err := os.ReadFile(path + SumSuffix)
	if err != nil {
		return "", err
	}
	// sha256sum's own form, with a name after the sum, is as good.
	sum, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(string(text))), " ")
	if ok, err := store.HasDigest(path, sum); err != nil {
		return "", err
	} else if !ok {
		return "", fmt.Errorf("%s does not have the SHA-256 in %s; one of them is damaged", path, filepath.Base(path)+SumSuffix)
	}
	return sum, nil
}

// Inspect checks that a file is a static Linux program for arch, and returns its version stamp, if any.
func Inspect(path, arch string) (version string, err error) {
	file, err := elf.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", err
	} else if err != nil {
		return "", fmt.Errorf("%s is not a whole Linux program: %w", path, err)
	}
	defer file.Close()
	if file.Machine != architecture.Of(arch).Machine {
		found := architecture.NameOf(file.Machine)
		return "", fmt.Errorf("%s has the wrong architecture: it is built for %s, not %s", path, found, arch)
	}
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", fmt.Errorf("%s is not static, so it would not run in an image", path)
	}
	section := file.Section(".note.go.buildid")
	if section == nil {
		return "", nil
	}
	note, err := io.ReadAll(io.LimitReader(section.Open(), 1024))
	_, stamp, _ := bytes.Cut(note, []byte(buildIDPrefix))
	return string(bytes.TrimRight(stamp, "\x00")), err
}
