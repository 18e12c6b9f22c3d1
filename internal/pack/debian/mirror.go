package debian

import (
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/lib/fetch"
)

// SnapshotArchive is Debian's service that keeps every past state of its archives.
const SnapshotArchive = "https://snapshot.debian.org/archive"

const mirrorHint = "choose another mirror with --mirror or HYPERPACK_MIRROR"

// mirrors lists each archive's addresses, best first.
type mirrors map[string][]string

func (m mirrors) add(archive, address string) {
	if address = strings.TrimRight(address, "/"); !slices.Contains(m[archive], address) {
		m[archive] = append(m[archive], address)
	}
}

// mirrors returns the addresses that the user or the host has chosen, which may be none.
func (c *Client) mirrors() (mirrors, error) {
	found := mirrors{}
	if c.Mirror != "" {
		archives := []string{MainArchive, SecurityArchive}
		for i, address := range strings.SplitN(c.Mirror, ",", len(archives)) {
			address = strings.TrimSpace(address)
			if err := fetch.CheckURL(address); err != nil {
				return nil, fmt.Errorf("the Debian mirror: %w", err)
			}
			found.add(archives[i], address)
		}
	} else if c.AptSources != nil {
		found = hostMirrors(c.AptSources)
	}
	if len(found[SecurityArchive]) == 0 {
		// Mirrors keep security updates in debian-security beside debian, or in the same archive.
		for _, address := range found[MainArchive] {
			if beside, err := url.Parse(address); err == nil {
				beside.Path = path.Join("/", beside.Path, "..", SecurityArchive)
				found.add(SecurityArchive, beside.String())
			}
			found.add(SecurityArchive, address)
		}
	}
	return found, nil
}

// snapshots returns the addresses of an archive as it was at each time.
func (c *Client) snapshots(archive string, times ...time.Time) []string {
	if c.Snapshot == "" {
		return nil
	}
	var addresses []string
	for _, at := range times {
		addresses = append(addresses, join(c.Snapshot, archive, at.UTC().Format("20060102T150405Z")))
	}
	return addresses
}

// join appends to the path of an address that has passed fetch.CheckURL.
func join(address string, elements ...string) string {
	joined, _ := url.JoinPath(address, elements...)
	return joined
}

var errNoMirror = errors.New("no Debian mirror is known; name one with --mirror or HYPERPACK_MIRROR")

// aptSource is one entry of apt's sources, in either format.
type aptSource struct {
	uris, suites, components []string
	signedBy                 string
}

var debianSuite = regexp.MustCompile(`^(buster|bullseye|bookworm|trixie|forky|duke|sid|(old)*stable|testing|unstable)(-updates|-security|/updates)?$`)

// aptFileName matches the files that apt does not ignore.
var aptFileName = regexp.MustCompile(`^[\w-][\w.-]*$`)

// hostMirrors finds the Debian entries among apt's sources. They are only a hint, since signatures
// decide what is trusted, so a file that cannot be read is passed over.
func hostMirrors(apt fs.FS) mirrors {
	files, _ := fs.Glob(apt, "sources.list.d/*")
	var sources []aptSource
	for _, name := range append([]string{"sources.list"}, files...) {
		if !aptFileName.MatchString(path.Base(name)) {
			continue
		}
		data, _ := fs.ReadFile(apt, name)
		switch path.Ext(name) {
		case ".list":
			sources = append(sources, parseSourcesList(string(data))...)
		case ".sources":
			sources = append(sources, parseSourcesStanzas(string(data))...)
		}
	}
	found := mirrors{}
	for _, source := range sources {
		for _, address := range source.debianAddresses(apt) {
			for _, suite := range source.suites {
				switch match := debianSuite.FindStringSubmatch(suite); {
				case match == nil:
				case match[3] == "-security" || match[3] == "/updates":
					found.add(SecurityArchive, address)
				default:
					found.add(MainArchive, address)
				}
			}
		}
	}
	return found
}

// debianAddresses returns the entry's HTTP addresses unless it is somebody else's repository. Those
// use Debian's suite names too, but have a key of their own or no "debian" in their address.
func (s aptSource) debianAddresses(apt fs.FS) []string {
	debianKey := strings.Contains(s.signedBy, "debian-archive")
	if !slices.Contains(s.components, "main") || s.signedBy != "" && !debianKey {
		return nil
	}
	var addresses []string
	for _, uri := range s.uris {
		// Debian's cloud images name a file that lists the mirrors.
		if list, ok := strings.CutPrefix(path.Clean(uri), "mirror+file:/etc/apt/"); ok {
			data, _ := fs.ReadFile(apt, list)
			for line := range strings.Lines(string(data)) {
				address, _, _ := strings.Cut(strings.TrimSpace(line), "\t")
				addresses = append(addresses, address)
			}
		} else {
			addresses = append(addresses, uri)
		}
	}
	return slices.DeleteFunc(addresses, func(address string) bool {
		return fetch.CheckURL(address) != nil || !debianKey && !strings.Contains(address, "debian")
	})
}

var (
	listEntry    = regexp.MustCompile(`^deb\s+(?:\[([^\]]*)\]\s*)?(\S+)\s+(\S+)\s+(.*)$`)
	listSignedBy = regexp.MustCompile(`signed-by=(\S+)`)
)

func parseSourcesList(text string) []aptSource {
	var sources []aptSource
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line, _, _ = strings.Cut(line, "#")
		if match := listEntry.FindStringSubmatch(strings.TrimSpace(line)); match != nil {
			sources = append(sources, aptSource{
				uris: match[2:3], suites: match[3:4], components: strings.Fields(match[4]), signedBy: listSignedBy.FindString(match[1]),
			})
		}
	}
	return sources
}

func parseSourcesStanzas(text string) []aptSource {
	var sources []aptSource
	_ = readParagraphs(strings.NewReader(text), func(p paragraph) error {
		disabled := slices.Contains(aptFalse, strings.ToLower(p.get("Enabled")))
		if !disabled && slices.Contains(strings.Fields(p.get("Types")), "deb") {
			sources = append(sources, aptSource{
				uris: strings.Fields(p.get("URIs")), suites: strings.Fields(p.get("Suites")),
				components: strings.Fields(p.get("Components")), signedBy: p.get("Signed-By"),
			})
		}
		return nil
	})
	return sources
}
