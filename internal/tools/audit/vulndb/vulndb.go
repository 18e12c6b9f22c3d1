// Package vulndb reads Go's vulnerability database, from a server or a folder.
package vulndb

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/mod/semver"
	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/fetch"
)

const (
	// DefaultURL is where the Go project publishes the database.
	DefaultURL = "https://vuln.go.dev"
	// Stdlib is the database's name for the standard library.
	Stdlib = "stdlib"
	// Toolchain is its name for the go command and the compilers.
	Toolchain = "toolchain"

	// maxFile limits each file, unpacked. The largest index has about 1 MiB.
	maxFile       = 64 << 20
	parallelReads = 8
)

// DB is an open database.
type DB struct {
	// Source is its folder, or its address without any password.
	Source string
	// Modified is when it last changed; zero if it does not say.
	Modified time.Time

	read    func(ctx context.Context, name string) ([]byte, error)
	modules map[string][]listing
	entries map[string]*Entry
}

// listing is an advisory in the index of modules.
type listing struct {
	ID       string    `json:"id"`
	Modified time.Time `json:"modified"`
	// Fixed is the version from which on none is affected, if there is one.
	Fixed string `json:"fixed"`
}

// Open reads the index of the database at an http, https or file URL, or in a folder.
func Open(ctx context.Context, source string, client fetch.Client) (*DB, error) {
	db := &DB{Source: source, modules: map[string][]listing{}, entries: map[string]*Entry{}}
	switch address, err := url.Parse(source); {
	case source == "":
		return nil, errors.New("the database's name is empty; give its URL or folder")
	case !strings.Contains(source, "://"):
		db.read = fromFolder(source)
	case err == nil && address.Scheme == "file" && address.Host == "":
		db.read = fromFolder(address.Path)
	default:
		if err := fetch.CheckURL(source); err != nil {
			return nil, err
		}
		db.Source, db.read = fetch.Redact(source), fromServer(client, address)
	}
	if err := db.readIndex(ctx); err != nil {
		return nil, db.unusable(err)
	}
	return db, nil
}

func (db *DB) unusable(err error) error {
	return fmt.Errorf("cannot use the vulnerability database %s: %w; nothing was audited. "+
		"Name a whole copy with --db, such as %s/vulndb.zip, unpacked", db.Source, err, DefaultURL)
}

func fromFolder(dir string) func(context.Context, string) ([]byte, error) {
	return func(_ context.Context, name string) ([]byte, error) {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return readAll(name, file)
	}
}

// fromServer asks for the gzipped form, which a mirror of the unpacked archive lacks.
func fromServer(client fetch.Client, base *url.URL) func(context.Context, string) ([]byte, error) {
	return func(ctx context.Context, name string) ([]byte, error) {
		get := func(name string) ([]byte, error) {
			return client.Bytes(ctx, fetch.Request{URL: base.JoinPath(name).String(), MaxSize: maxFile})
		}
		data, err := get(name + ".gz")
		if errors.Is(err, fetch.ErrNotFound) {
			return get(name)
		} else if err != nil || json.Valid(data) {
			// A server may call gzip the file's encoding, which the transport then undoes.
			return data, err
		}
		plain, err := gzip.NewReader(bytes.NewReader(data))
		if err != nil {
			return nil, fmt.Errorf("%s.gz: %w", name, err)
		}
		return readAll(name, plain)
	}
}

func readAll(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxFile+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if len(data) > maxFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", name, maxFile>>20)
	}
	return data, nil
}

func (db *DB) decode(ctx context.Context, name string, document any) error {
	data, err := db.read(ctx, name)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), document); err != nil {
		return fmt.Errorf("%s is damaged or cut short: %w", name, err)
	}
	return nil
}

// idPattern keeps an ID from leading out of the database.
var idPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9-]{0,63}$`)

func (db *DB) readIndex(ctx context.Context) error {
	var meta listing
	var modules []struct {
		Path  string    `json:"path"`
		Vulns []listing `json:"vulns"`
	}
	if err := db.decode(ctx, "index/db.json", &meta); err != nil {
		return err
	}
	if err := db.decode(ctx, "index/modules.json", &modules); err != nil {
		return err
	}
	var newest time.Time
	listed := map[string]bool{}
	for _, module := range modules {
		db.modules[module.Path] = append(db.modules[module.Path], module.Vulns...)
		for _, l := range module.Vulns {
			if listed[l.ID] = true; !idPattern.MatchString(l.ID) {
				return fmt.Errorf("index/modules.json lists %.80q, which is no ID", l.ID)
			} else if l.Modified.After(newest) {
				newest = l.Modified
			}
		}
	}
	if len(db.modules[Stdlib]) == 0 {
		return errors.New("it has no advisory of the standard library, so it is empty or only a part")
	}
	// A mirror that was copied halfway may have a new date over old lists.
	if db.Modified = meta.Modified; !newest.IsZero() && newest.Before(meta.Modified) {
		db.Modified = newest
	}
	// Readers need no list of all advisories, so a mirror may lack it.
	var all []listing
	if err := db.decode(ctx, "index/vulns.json", &all); err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, fetch.ErrNotFound) {
		return err
	}
	for _, l := range all {
		if !listed[l.ID] {
			return fmt.Errorf("index/vulns.json has %.80q, which index/modules.json lacks", l.ID)
		}
	}
	return nil
}

// Query is a module at a version, which is empty if it is not known.
type Query struct{ Module, Version string }

// Load reads the advisories that may concern these modules, at these versions or later ones.
func (db *DB) Load(ctx context.Context, queries []Query) error {
	wanted := map[string]Query{}
	listings := map[string]listing{}
	for _, q := range queries {
		for _, l := range db.modules[q.Module] {
			if fixed := "v" + l.Fixed; db.entries[l.ID] == nil && (!semver.IsValid(fixed) || semver.Compare(q.Version, fixed) < 0) {
				wanted[l.ID], listings[l.ID] = q, l
			}
		}
	}
	ids := slices.Sorted(maps.Keys(wanted))
	entries := make([]Entry, len(ids))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i, id := range ids {
		group.Go(func() error {
			name, entry := "ID/"+id+".json", &entries[i]
			switch err := db.decode(ctx, name, entry); {
			case err != nil:
				return err
			case entry.ID != id || len(entry.In(wanted[id].Module)) == 0:
				return fmt.Errorf("%s is not the advisory of %s that the index lists", name, wanted[id].Module)
			case !entry.Modified.IsZero() && entry.Modified.Before(listings[id].Modified):
				return fmt.Errorf("%s is older than the index says", name)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return db.unusable(err)
	}
	for i, id := range ids {
		db.entries[id] = &entries[i]
	}
	return nil
}

// Entries returns the loaded advisories of a module, but for those that were withdrawn.
func (db *DB) Entries(module string) []*Entry {
	var entries []*Entry
	for _, l := range db.modules[module] {
		if entry := db.entries[l.ID]; entry != nil && entry.Withdrawn.IsZero() && !slices.Contains(entries, entry) {
			entries = append(entries, entry)
		}
	}
	return entries
}
