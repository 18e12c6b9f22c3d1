// Package flagcheck checks flags against a record of what the packaged components really accept, and
// against what is known of the flags that older versions had.
package flagcheck

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flagdump"
)

const (
	// FileName is the record's name in a platform's bin folder.
	FileName = "flags.json"
	// Format is the format number that this program writes, and the newest that it reads.
	Format = 1
	// maxSize is some thirty times the record of a full release.
	maxSize = 8 << 20
)

// Record is flags.json. It is the same for every architecture.
type Record struct {
	Format     int    `json:"format"`
	Kubernetes string `json:"kubernetes"`
	// Components holds the servers, by name.
	Components map[string]flagdump.Component `json:"components"`
}

// Collect makes the record by running a hyperkube once for each server among the components.
func Collect(ctx context.Context, hyperkube, kubernetes string, components []component.Component) (*Record, error) {
	record := &Record{Format: Format, Kubernetes: kubernetes, Components: map[string]flagdump.Component{}}
	for _, c := range components {
		if c.Server == nil {
			continue
		}
		var stderr bytes.Buffer
		cmd := exec.CommandContext(ctx, hyperkube, "__flags", c.Name)
		// Nothing of the caller's environment may reach the record.
		cmd.Env, cmd.Stderr = []string{}, &stderr
		output, err := cmd.Output()
		var described flagdump.Component
		if err == nil {
			err = json.Unmarshal(output, &described)
		}
		if err != nil {
			return nil, fmt.Errorf("asking %s for the flags of %s: %w\n%s", hyperkube, c.Name, err, bytes.TrimSpace(stderr.Bytes()))
		}
		record.Components[c.Name] = described
	}
	return record, nil
}

// Encode returns the record as flags.json holds it.
func (r *Record) Encode() ([]byte, error) {
	data, err := json.MarshalIndent(r, "", " ")
	return append(data, '\n'), err
}

// Decode reads a record, and refuses one that is too new.
func Decode(r io.Reader) (*Record, error) {
	var record Record
	if err := json.NewDecoder(io.LimitReader(r, maxSize)).Decode(&record); err != nil {
		return nil, fmt.Errorf("not a record of flags of at most %d MiB (%w); build the release again", maxSize>>20, err)
	}
	if record.Format < 1 || record.Format > Format {
		return nil, fmt.Errorf("format %d is not one that this program reads (1 to %d); "+
			"use the hyperpack that wrote it, or a newer one", record.Format, Format)
	}
	return &record, nil
}

// ReadFile reads the record at path. If there is none, the error matches fs.ErrNotExist.
func ReadFile(path string) (*Record, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	record, err := Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return record, nil
}
