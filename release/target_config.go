package release

import (
	"bytes"
	"fmt"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/render"
	"hyperpack/internal/pack/compile"
)

func (b *build) writeConfig(out sink) error {
	entries, err := render.ReleaseFiles(&b.header)
	if err != nil {
		return err
	}
	if err := out.add(entries...); err != nil {
		return err
	}
	for i := range entries {
		entries[i].Path = artefact.TarballRoot + "/" + entries[i].Path
	}
	return out.tarball(artefact.ManifestsTarball, entries...)
}

// checkFlagsEarly refuses what is wrong whatever the binary's flags turn out to be.
func (b *build) checkFlagsEarly() error {
	if err := b.warn(render.CheckEarly(&b.header)); err != nil {
		return err
	}
	return b.checkAddons()
}

func (b *build) checkFlags() error {
	record, err := b.decodedFlagRecord()
	if err != nil {
		return err
	}
	return b.warn(render.Check(&b.header, record))
}

// decodedFlagRecord returns nil if no platform has one.
func (b *build) decodedFlagRecord() (record *flagcheck.Record, _ error) {
	if content, ok := b.flagRecord(); ok {
		data, err := content.ReadAll()
		if err != nil {
			return nil, err
		}
		if record, err = flagcheck.Decode(bytes.NewReader(data)); err != nil {
			return nil, fmt.Errorf("%s: %w", compile.FlagsFile, err)
		}
	}
	return record, nil
}

func (b *build) warn(warnings []string, err error) error {
	for _, warning := range warnings {
		b.Progress.Notef("warning: %s", warning)
	}
	return err
}

// flagRecord returns any platform's record of flags, since they are the same on all.
func (b *build) flagRecord() (fstree.Content, bool) {
	for _, p := range b.platforms {
		if content, ok := p.programs.Files[compile.FlagsFile]; ok {
			return content, true
		}
	}
	return fstree.Content{}, false
}
