package debian

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ProtonMail/go-crypto/openpgp"

	"hyperpack/internal/lib/fetch"
)

// release is a suite's checked InRelease file.
type release struct {
	archive, address, suite string
	date, validUntil        time.Time
	byHash                  bool
	indexes                 map[string]blob
	// archs is empty if the file does not name its architectures.
	archs []string
	// keepsAllApart says that packages for every architecture may be only in binary-all.
	keepsAllApart bool
}

// indexNames returns the listed forms of the main component's index, smallest first.
func (r *release) indexNames(arch string) []string {
	var names []string
	for _, extension := range []string{".xz", ".gz", ""} {
		name := "main/binary-" + arch + "/Packages" + extension
		if _, listed := r.indexes[name]; listed {
			names = append(names, name)
		}
	}
	return names
}

// releases fetches the suite, its updates and its security updates.
func (c *Client) releases(ctx context.Context, request Request) ([]*release, error) {
	keys, err := readKeyring(request.Keyring)
	if err != nil {
		return nil, err
	}
	found, err := c.mirrors()
	if err != nil {
		return nil, err
	}
	if request.Testing {
		return c.testingRelease(ctx, found[MainArchive], request.Suite, keys)
	}
	if len(found[MainArchive]) == 0 {
		found = mirrors{MainArchive: c.snapshots(MainArchive, c.Now), SecurityArchive: c.snapshots(SecurityArchive, c.Now)}
	}
	main, err := c.firstRelease(ctx, MainArchive, found[MainArchive], request.Suite, keys, false)
	if errors.Is(err, fetch.ErrNotFound) {
		return nil, fmt.Errorf("%w; check base.suite, or %s", err, mirrorHint)
	} else if err != nil {
		return nil, advise(err, mirrorHint)
	}
	releases := []*release{main}
	found[MainArchive] = []string{main.address}
	for _, extra := range [][2]string{{MainArchive, "-updates"}, {SecurityArchive, "-security"}} {
		archive, suite := extra[0], request.Suite+extra[1]
		switch release, err := c.firstRelease(ctx, archive, found[archive], suite, keys, false); {
		case errors.Is(err, fetch.ErrNotFound):
			c.reporter().Notef("the Debian mirror has no %s, so the base goes without those updates; "+
				"--mirror URL,SECURITY-URL names both archives", suite)
		case err != nil:
			return nil, advise(err, mirrorHint+"; URL,SECURITY-URL names both archives")
		default:
			releases = append(releases, release)
		}
	}
	return releases, nil
}

// testingRelease fetches a suite that Request.Testing describes.
func (c *Client) testingRelease(ctx context.Context, addresses []string, suite string, keys openpgp.EntityList) ([]*release, error) {
	found, err := c.firstRelease(ctx, MainArchive, addresses, suite, keys, c.aptAcceptsExpired())
	if snapshots := c.snapshots(MainArchive, c.Now); snapshots != nil && (errors.Is(err, fetch.ErrNotFound) || errors.Is(err, errNoMirror)) {
		found, err = c.firstRelease(ctx, MainArchive, snapshots, suite, keys, false)
	}
	if err != nil {
		return nil, advise(err, mirrorHint)
	}
	if found.expired(c.Now) != nil {
		c.reporter().Notef("the mirror's %s is of %s and has expired, so it may lack security fixes; it is used because "+
			"this host's apt has Check-Valid-Until off", suite, found.date.Format(time.DateOnly))
	}
	return []*release{found}, nil
}

// firstRelease returns the suite from the first address that has a good copy. The error is
// fetch.ErrNotFound only if every address says so.
func (c *Client) firstRelease(
	ctx context.Context, archive string, addresses []string, suite string, keys openpgp.EntityList, acceptExpired bool,
) (*release, error) {
	failure := errNoMirror
	for i, address := range addresses {
		location := join(address, "dists", suite, "InRelease")
		message, err := c.fetcher().Bytes(ctx, fetch.Request{URL: location, MaxSize: maxParagraph})
		if err == nil {
			var release *release
			if release, err = checkRelease(message, suite, keys, c.Now); err == nil && !acceptExpired {
				err = release.expired(c.Now)
			}
			if err == nil {
				release.archive, release.address = archive, address
				return release, nil
			}
			err = fmt.Errorf("%s: %w", fetch.Redact(location), err)
		}
		if i == 0 || errors.Is(failure, fetch.ErrNotFound) {
			failure = err
		}
	}
	return nil, failure
}

func checkRelease(message []byte, suite string, keys openpgp.EntityList, now time.Time) (*release, error) {
	text, err := signedText(message, keys, now)
	if err != nil {
		return nil, err
	}
	return parseRelease(text, suite)
}

// expired returns nil while the file is valid.
func (r *release) expired(now time.Time) error {
	if !r.validUntil.IsZero() && now.After(r.validUntil) {
		return fmt.Errorf("it expired on %s, so the mirror is stale or this machine's clock is wrong", r.validUntil.Format(time.RFC3339))
	}
	return nil
}

func parseRelease(text []byte, suite string) (*release, error) {
	fields, err := readOneParagraph(text)
	if err != nil {
		return nil, err
	}
	if fields.get("Codename") != suite && fields.get("Suite") != suite {
		return nil, fmt.Errorf("it describes %q, not %s", fields.get("Codename"), suite)
	}
	parsed := &release{suite: suite, byHash: fields.get("Acquire-By-Hash") == "yes", indexes: map[string]blob{}}
	parsed.archs = strings.Fields(fields.get("Architectures"))
	parsed.keepsAllApart = (len(parsed.archs) == 0 || slices.Contains(parsed.archs, "all")) &&
		!slices.Contains(strings.Fields(fields.get("No-Support-for-Architecture-all")), "Packages")
	if parsed.date, err = parseDate(fields.get("Date")); err != nil {
		return nil, fmt.Errorf("its Date: %w", err)
	}
	if value := fields.get("Valid-Until"); value != "" {
		if parsed.validUntil, err = parseDate(value); err != nil {
			return nil, fmt.Errorf("its Valid-Until: %w", err)
		}
	}
	for line := range strings.Lines(fields.get("SHA256")) {
		words := append(strings.Fields(line), "", "")
		size, err := strconv.ParseInt(words[1], 10, 64)
		if err != nil || size < 0 || len(words) != 5 || !sumPattern.MatchString(words[0]) {
			return nil, fmt.Errorf("%q is not a SHA-256 sum, a size and a path", strings.TrimSpace(line))
		}
		parsed.indexes[words[2]] = blob{sha256: words[0], size: size}
	}
	return parsed, nil
}

// parseDate reads RFC 2822 dates in UTC, the only zone that the repository format allows.
func parseDate(value string) (time.Time, error) {
	for _, zone := range []string{" UTC", " GMT", " Z", " +0000"} {
		value = strings.TrimSuffix(value, zone)
	}
	return time.Parse("Mon, 2 Jan 2006 15:04:05", value)
}
