package diff

import (
	"bytes"
	"fmt"
	"path"
	"slices"

	"hyperpack/internal/model/flagcheck"
	"hyperpack/internal/model/flagdump"
	"hyperpack/internal/model/releaseinfo"
)

func (r *Report) compareFlags(before, after side) error {
	var records [2]*flagcheck.Record
	for i, s := range []side{before, after} {
		// Every platform's record is the same, and a cross-built one has none.
		at := slices.IndexFunc(s.Files, func(file releaseinfo.File) bool { return path.Base(file.Path) == flagcheck.FileName })
		if at < 0 {
			r.NotCompared = append(r.NotCompared,
				fmt.Sprintf("flags and feature gates, since %s has no bin/linux/ARCH/%s", s.dir, flagcheck.FileName))
			return nil
		}
		data, err := s.read(s.Files[at])
		if err != nil {
			return err
		}
		if records[i], err = flagcheck.Decode(bytes.NewReader(data)); err != nil {
			return fmt.Errorf("%s: %w", path.Join(s.dir, s.Files[at].Path), err)
		}
	}
	for _, name := range keys(records[0].Components, nil) {
		// A component that came or went is among the versions; its hundreds of flags would say no more.
		if is, both := records[1].Components[name]; both {
			was := records[0].Components[name]
			r.Flags = merge(r.Flags, name, table(was.Flags, describeFlag), table(is.Flags, describeFlag))
			r.Gates = merge(r.Gates, name, table(was.Gates, describeGate), table(is.Gates, describeGate))
		}
	}
	return nil
}

func describeFlag(flag flagdump.Flag) (name, value string) {
	if flag.Deprecated != "" {
		return "--" + flag.Name, flag.Type + ", deprecated"
	}
	return "--" + flag.Name, flag.Type
}

func describeGate(gate flagdump.Gate) (name, value string) {
	if value = gate.Stage + ", off"; gate.Default {
		value = gate.Stage + ", on"
	}
	if gate.Locked {
		value += ", locked"
	}
	return gate.Name, value
}
