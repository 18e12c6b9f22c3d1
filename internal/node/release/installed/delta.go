package installed

import (
	"context"
	"errors"
	"io"
	"os"
	"path"

	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/release/bundle"
)

// Releases returns the current release and then the previous one, as far as they can be read.
func (s *Store) Releases() (releases []*installtree.Description) {
	for _, dir := range []string{current, previous} {
		slot, err := s.read(dir)
		if err != nil {
			break
		}
		releases = append(releases, &slot.Description)
	}
	return releases
}

// locate returns where a slot has a payload's file. A release that was unpacked in place has some outside its slot.
func (s *Store) locate(dir, name string) string {
	if dir == current && !s.linked() {
		return name
	}
	return inSlot(dir, name)
}

// baseOf returns the installed release that a delta starts from.
func (s *Store) baseOf(d *delta.Delta) (delta.Installed, error) {
	has := "no release"
	for _, dir := range []string{current, previous} {
		slot, err := s.read(dir)
		switch {
		case err == nil && slot.ID == d.From.ID:
			open := func(name string) (*os.File, error) { return s.root.Open(s.locate(dir, name)) }
			return delta.Installed{Description: &slot.Description, Open: open}, nil
		case err == nil && dir == current:
			has = slot.BuildName()
		case err != nil && dir == current && !errors.Is(err, ErrEmpty):
			has = "a release whose files are damaged"
		}
	}
	return delta.Installed{}, &delta.WrongBaseError{Needs: d.From, Has: has}
}

// HasBase refuses a delta whose base is not installed, and passes a whole bundle.
func (s *Store) HasBase(b *bundle.Bundle) error {
	_, err := s.extractor(b)
	return err
}

// CheckBase refuses a delta whose base is missing or damaged. It writes nothing, and passes a whole bundle.
func (s *Store) CheckBase(ctx context.Context, b *bundle.Bundle) error {
	if b.Delta == nil {
		return nil
	}
	base, err := s.baseOf(b.Delta)
	if err != nil {
		return err
	}
	return b.Delta.Check(ctx, base)
}

// extractor returns the way to get the files of a bundle, or of the release that a delta makes.
func (s *Store) extractor(b *bundle.Bundle) (func(context.Context, func(string, io.Reader) error) error, error) {
	if b.Delta == nil {
		return b.Extract, nil
	}
	base, err := s.baseOf(b.Delta)
	return func(ctx context.Context, write func(string, io.Reader) error) error {
		return b.Delta.Rebuild(ctx, base, s.hostPath(path.Dir(current)), write)
	}, err
}
