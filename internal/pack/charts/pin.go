package charts

import (
	"fmt"
	"slices"

	"github.com/opencontainers/go-digest"
)

// Pin is the archive that a chart's source gave.
type Pin struct {
	// Source is an oci:// reference, a repository's URL with the chart's name, or an archive's path in the spec.
	Source string `json:"source"`
	// Wanted is the version, range or digest that was asked for; empty for the newest, and for a file.
	Wanted  string        `json:"wanted,omitempty"`
	Version string        `json:"version"`
	Digest  digest.Digest `json:"digest"`
}

// String names what was asked for.
func (p Pin) String() string {
	if p.Wanted == "" {
		return p.Source
	}
	return p.Source + " " + p.Wanted
}

// Validate refuses a pin that could not name a file of the cache.
func (p Pin) Validate() error {
	if err := p.Digest.Validate(); err != nil || p.Digest.Algorithm() != digest.SHA256 {
		return fmt.Errorf("chart %s has no SHA-256 digest", p)
	}
	return nil
}

// pinned returns the pin of this run, or else of the lock, that answers a request.
func (p *Packer) pinned(source, wanted string) (Pin, bool) {
	for _, pin := range slices.Concat(p.pins, p.Locked) {
		if pin.Source == source && pin.Wanted == wanted {
			return pin, true
		}
	}
	return Pin{}, false
}

func (p *Packer) keep(pin Pin) {
	if !slices.Contains(p.pins, pin) {
		p.pins = append(p.pins, pin)
	}
}
