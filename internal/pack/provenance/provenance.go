// Package provenance says what a release was made from: SLSA v1 provenance, as an in-toto statement
// in a DSSE envelope. It holds nothing of the machine or the clock, so it is as reproducible as the rest.
package provenance

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/pack/lock"
)

const (
	// PredicateType is SLSA's name for version 1 of its provenance.
	PredicateType = "https://slsa.dev/provenance/v1"
	statementType = "https://in-toto.io/Statement/v1"
	// buildType ends in the format number of Parameters.
	buildType = "urn:hyperpack:build:1"
	// builderID claims no build service: only a signature says who ran hyperpack.
	builderID = "urn:hyperpack:builder:local"
)

// Statement is an in-toto statement with SLSA's predicate.
type Statement struct {
	Type          string     `json:"_type"`
	Subjects      []Resource `json:"subject"`
	PredicateType string     `json:"predicateType"`
	Predicate     struct {
		Definition Definition `json:"buildDefinition"`
		Run        struct {
			Builder struct {
				ID string `json:"id"`
			} `json:"builder"`
		} `json:"runDetails"`
	} `json:"predicate"`
}

// Definition is what a build was asked for, and what it took from outside.
type Definition struct {
	BuildType    string     `json:"buildType"`
	Parameters   Parameters `json:"externalParameters"`
	Dependencies []Resource `json:"resolvedDependencies"`
}

// Parameters is the spec as the release records it, and not the file, whose paths and layout differ
// between checkouts.
type Parameters struct {
	Kubernetes string    `json:"kubernetes"`
	Version    string    `json:"version"`
	Revision   int       `json:"revision"`
	Registry   string    `json:"registry"`
	Timestamp  time.Time `json:"timestamp"`
	Platforms  []string  `json:"platforms"`
	Components []string  `json:"components"`
	releaseinfo.Changes
	// Runtime is the version of the bundled containerd.
	Runtime  string               `json:"runtime,omitempty"`
	Args     map[string][]string  `json:"args,omitempty"`
	LogFiles map[string]string    `json:"logFiles,omitempty"`
	Product  *releaseinfo.Product `json:"product,omitempty"`
	Charts   []releaseinfo.Chart  `json:"charts,omitempty"`
	Targets  []string             `json:"targets"`
}

// Resource is a file, image, module or package.
type Resource struct {
	Name string `json:"name,omitempty"`
	URI  string `json:"uri,omitempty"`
	// Digest holds hex digits by algorithm.
	Digest map[string]string `json:"digest,omitempty"`
}

func withSHA256(name, uri, sum string) Resource {
	return Resource{Name: name, URI: uri, Digest: map[string]string{"sha256": strings.TrimPrefix(sum, "sha256:")}}
}

// New returns the provenance of a release whose index lists its files. The lock adds what the index
// does not record; it may be empty.
func New(release *releaseinfo.Release, pins *lock.Lock) *Statement {
	s := &Statement{Type: statementType, PredicateType: PredicateType}
	parameters := Parameters{
		Kubernetes: release.Kubernetes, Version: release.Version, Revision: release.Revision, Registry: release.Registry,
		Timestamp: release.Created, Components: release.Components, Changes: release.Changes,
		Args: release.Args, LogFiles: release.LogFiles, Product: release.Product, Charts: release.Charts,
	}
	for _, on := range release.Platforms {
		parameters.Runtime = runtimeOf(on).Containerd
	}
	// The blobs of oci/ are files too, so every digest that push gives an image is among the subjects.
	for _, file := range release.Files {
		if parameters.Targets = append(parameters.Targets, file.Target); file.Link == "" {
			s.Subjects = append(s.Subjects, withSHA256(file.Path, "", file.SHA256))
		}
	}
	slices.Sort(parameters.Targets)
	parameters.Targets = slices.Compact(parameters.Targets)
	for _, on := range release.Platforms {
		parameters.Platforms = append(parameters.Platforms, "linux/"+on.Arch)
		for _, img := range on.Images {
			name := fmt.Sprintf("%s/%s-%s:%s", release.Registry, img.Name, on.Arch, release.Tag)
			s.Subjects = append(s.Subjects, withSHA256(name, "", img.Digest))
		}
	}
	s.Predicate.Definition = Definition{buildType, parameters, dependencies(release, pins)}
	s.Predicate.Run.Builder.ID = builderID
	return s
}

// Seal returns the statement in an envelope with no signature.
func (s *Statement) Seal() (*Envelope, error) {
	payload, err := json.Marshal(s)
	return &Envelope{PayloadType: PayloadType, Payload: payload, Signatures: []Signature{}}, err
}

// Statement returns what an envelope holds, if that is provenance as this package writes it.
func (e *Envelope) Statement() (*Statement, error) {
	var s Statement
	if err := json.Unmarshal(e.Payload, &s); err != nil {
		return nil, fmt.Errorf("it holds no in-toto statement: %w", err)
	}
	if s.Type != statementType || s.PredicateType != PredicateType || s.Predicate.Definition.BuildType != buildType {
		return nil, fmt.Errorf("it is not SLSA v1 provenance with the build type %s", buildType)
	}
	return &s, nil
}

// Digest identifies the statement, whoever has signed it. release.json records it.
func (e *Envelope) Digest() string { return fmt.Sprintf("sha256:%x", sha256.Sum256(e.Payload)) }
