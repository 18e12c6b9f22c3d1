package spec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/distribution/reference"
	"go.yaml.in/yaml/v3"
	"golang.org/x/mod/semver"

	"hyperpack/internal/lib/suggest"
	"hyperpack/internal/model/architecture"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/minor"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/debian"
)

var (
	suffixPattern = regexp.MustCompile(`^[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*$`)
	addonPattern  = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
)

// Read reads the spec in a file.
func Read(file string) (*Spec, error) {
	data, err := readFile(file)
	if err != nil {
		return nil, fmt.Errorf("cannot read the spec: %w; check -f, or write one with `hyperpack init`", err)
	}
	s, err := Parse(data, filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return s, nil
}

// Parse reads a spec whose paths are relative to dir. No data at all is the default spec.
func Parse(data []byte, dir string) (*Spec, error) {
	s := defaults(dir)
	found := false
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			s.addHelm()
			return s, cmp.Or(s.noteBundled(), s.check())
		} else if err != nil {
			return nil, SyntaxError(data, err)
		}
		root := document.Content[0]
		if root.ShortTag() == "!!null" {
			continue
		} else if found {
			return nil, at(root, errors.New("a second YAML document starts here, and a spec is one"))
		}
		found = true
		if err := s.reader()(root); err != nil {
			return nil, err
		}
	}
}

func (s *Spec) reader() reader {
	return programsFirst(fields(map[string]reader{
		"format":     scalar(checkFormat),
		"kubernetes": scalar(s.setKubernetes),
		"suffix":     scalar(s.setSuffix),
		"revision":   scalar(s.setRevision),
		"registry":   scalar(s.setRegistry),
		"platforms":  choices(&s.Archs, "platform", ParsePlatform, architecture.Names()),
		"components": s.readComponents,
		"patches":    s.readPatches,
		"modules":    keyed(s.moduleEntry),
		"programs":   list(s.readProgram),
		"runtime":    s.readRuntime,
		"fips":       boolean(&s.Changes.FIPS),
		"base": fields(map[string]reader{
			"suite": scalar(func(suite string) error {
				s.Base.Suite = suite
				return debian.CheckSuite(suite)
			}),
			"packages": list(scalar(func(name string) error {
				s.Base.Packages = append(s.Base.Packages, name)
				return debian.CheckPackageName(name)
			})),
			"keyring": scalar(func(file string) (err error) {
				s.Base.Keyring, err = readFile(s.Path(file))
				return err
			}),
		}),
		"images":      keyed(s.imageEntry),
		"extraImages": list(s.readExtraImage),
		"addons":      keyed(s.addonEntry),
		"charts":      list(s.readChart),
		"product":     s.readProduct,
		"trust":       s.readTrust,
		"files":       keyed(s.fileEntry),
		"kubeEnv":     keyed(s.kubeEnvEntry),
		"compression": scalar(s.setCompression),
		"args":        keyed(s.argsEntry),
	}))
}

func checkFormat(text string) error {
	if format, err := strconv.Atoi(text); err != nil || format < 1 || format > Format {
		return fmt.Errorf("format %s is not one that this hyperpack reads (1 to %d); use a newer hyperpack", text, Format)
	}
	return nil
}

func (s *Spec) setKubernetes(text string) error {
	version := "v" + strings.TrimPrefix(strings.ToLower(text), "v")
	if semver.Canonical(version) != version {
		return fmt.Errorf("kubernetes: %q is not a full version such as %s; your own mark goes in suffix", text, minor.Default)
	}
	s.Kubernetes, s.NamesKubernetes = version, true
	return checkSupported(version)
}

func checkSupported(version string) error {
	if _, supported := minor.Of(version); !supported {
		return fmt.Errorf("kubernetes: %s is not supported; this hyperpack builds %s", version, minor.Range())
	}
	return nil
}

func (s *Spec) setSuffix(text string) error {
	if s.Suffix = text; text != "" && !suffixPattern.MatchString(text) {
		return fmt.Errorf("suffix %q is invalid: use letters, digits and hyphens, with single dots between, such as acme.1", text)
	}
	return nil
}

func (s *Spec) setRevision(text string) (err error) {
	if s.Revision, err = strconv.Atoi(text); err != nil || s.Revision < 1 {
		return fmt.Errorf("revision %q is not a whole number from 1 up", text)
	}
	return nil
}

func (s *Spec) setRegistry(text string) (err error) {
	s.Registry, err = ParseRegistry(text)
	return err
}

// ParseRegistry checks HOST[:PORT][/PATH], the part of an image's name that all of a release's share.
func ParseRegistry(text string) (string, error) {
	registry := strings.TrimSuffix(text, "/")
	host, _, _ := strings.Cut(registry, "/")
	_, err := reference.WithName(registry + "/" + releaseinfo.PauseImage)
	// Runtimes take a first part with no dot or port for a path on Docker Hub.
	if err != nil || registry != strings.ToLower(registry) || len(registry) > 200 ||
		(!strings.ContainsAny(host, ".:") && host != "localhost") {
		return "", fmt.Errorf("registry %q is invalid: "+
			"write HOST[:PORT][/PATH] in lower case with no https://, such as registry.example.com/k8s", text)
	}
	return registry, nil
}

// ParsePlatform returns the architecture of linux/ARCH.
func ParsePlatform(text string) (string, error) {
	var known []string
	for _, arch := range architecture.Names() {
		if strings.EqualFold(text, "linux/"+arch) {
			return arch, nil
		}
		known = append(known, "linux/"+arch)
	}
	return "", fmt.Errorf("unknown platform %q; use one of: %s", text, strings.Join(known, ", "))
}

func (s *Spec) readComponents(node *yaml.Node) error {
	names := s.ComponentNames()
	known := s.KnownComponents()
	var all []string
	for _, c := range known {
		all = append(all, c.Name)
	}
	s.ListsComponents = node.ShortTag() != "!!null"
	err := choices(&names, "component", func(text string) (string, error) {
		c, err := s.find(text)
		return c.Name, err
	}, all)(node)
	s.Components = slices.DeleteFunc(known, func(c component.Component) bool {
		return !c.Program && !slices.Contains(names, c.Name)
	})
	return err
}

func (s *Spec) imageEntry(key string) (string, reader, error) {
	name := strings.ToLower(key)
	if c, err := s.find(key); err == nil {
		name = c.Name
	}
	if all := ImageNames(s.KnownComponents()); !slices.Contains(all, name) {
		return "", nil, fmt.Errorf("unknown image %q; %s", key, suggest.Hint(key, all))
	}
	return name, fields(map[string]reader{
		"base": scalar(func(text string) (err error) {
			if text != "debian-iptables" {
				s.Bases[name], err = parseSource(text)
			}
			return err
		}),
		"logFile": scalar(func(file string) error {
			if name == releaseinfo.HyperkubeImage || name == releaseinfo.PauseImage {
				return fmt.Errorf("the %s image has no pod of its own, and so no logFile", name)
			}
			if path.Clean(file) != file || !strings.HasPrefix(file, "/var/log/") {
				return fmt.Errorf("logFile %q is not a file under /var/log, such as /var/log/%s.log", file, name)
			}
			s.LogFiles[name] = file
			return nil
		}),
	}), nil
}

func (s *Spec) readExtraImage(node *yaml.Node) error {
	var extra ExtraImage
	read := scalar(func(text string) (err error) {
		extra.From, err = parseSource(text)
		return err
	})
	if node.Kind == yaml.MappingNode {
		read = fields(map[string]reader{"from": read, "name": scalar(func(text string) (err error) {
			extra.Name, extra.NameDigest, err = SplitName(text)
			return err
		})})
	}
	if err := read(node); err != nil {
		return err
	}
	if extra.From == "" || extra.From == Scratch {
		return at(node, errors.New("an extra image comes from a registry reference, oci:DIR or docker-archive:FILE"))
	}
	s.ExtraImages = append(s.ExtraImages, extra)
	return nil
}

func (s *Spec) addonEntry(name string) (string, reader, error) {
	if !addonPattern.MatchString(name) {
		return "", nil, fmt.Errorf("add-on name %q is invalid: use lower-case letters, digits and hyphens", name)
	}
	return name, scalar(func(file string) error {
		text, err := ReadText(s.Path(file), manifest.MaxAddonSize)
		s.Addons = append(s.Addons, releaseinfo.Addon{Name: name, Manifest: text})
		slices.SortFunc(s.Addons, func(a, b releaseinfo.Addon) int { return strings.Compare(a.Name, b.Name) })
		return err
	}), nil
}

func (s *Spec) setCompression(text string) error {
	if s.Zstd = strings.EqualFold(text, "zstd"); !s.Zstd && !strings.EqualFold(text, "gzip") {
		return fmt.Errorf("unknown compression %q; use gzip or zstd", text)
	}
	return nil
}

func (s *Spec) argsEntry(key string) (string, reader, error) {
	c, err := s.find(key)
	return c.Name, list(scalar(func(arg string) error {
		s.Args[c.Name] = append(s.Args[c.Name], arg)
		return nil
	})), err
}
