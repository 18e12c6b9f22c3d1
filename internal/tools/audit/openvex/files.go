package openvex

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/pack/provenance"
	"hyperpack/internal/pack/spec"
)

const (
	// PredicateType is in-toto's name for an OpenVEX document.
	PredicateType = "https://openvex.dev/ns"
	// SignatureSuffix names a signed document's signature.
	SignatureSuffix = ".sig"
	// AttestationSuffix names its attestation.
	AttestationSuffix = ".intoto.json"
	// maxSize keeps an attestation, in Base64, within what Trivy reads.
	maxSize = 14 << 20
)

// Write writes the document. With a key, it also writes a signature for openssl and an attestation for cosign.
// Without one, it removes those of an earlier document.
func (d *Document) Write(file string, key *ecdsa.PrivateKey) error {
	data, err := json.MarshalIndent(d, "", "  ")
	if err != nil {
		return err
	}
	data = append(data, '\n')
	for _, suffix := range []string{SignatureSuffix, AttestationSuffix} {
		if err := os.Remove(file + suffix); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := renameio.WriteFile(file, data, 0o644); err != nil || key == nil {
		return err
	}
	signature, err := checksums.Sign(key, data)
	if err != nil {
		return err
	}
	attestation, err := attest(data)
	if err != nil {
		return err
	}
	if err := attestation.Sign(key); err != nil {
		return err
	}
	envelope, err := attestation.Encode()
	if err != nil {
		return err
	}
	return errors.Join(renameio.WriteFile(file+SignatureSuffix, signature, 0o644), renameio.WriteFile(file+AttestationSuffix, envelope, 0o644))
}

// Attestation is a document as an in-toto statement.
type Attestation struct {
	*provenance.Envelope
	// Subjects holds the names of its images and files, by digest.
	Subjects map[string]string
}

var digestURL = regexp.MustCompile(`^pkg:(?:oci|generic)/([^@]+)@(sha256:[0-9a-f]{64})`)

func attest(data []byte) (*Attestation, error) {
	var d Document
	if err := json.Unmarshal(data, &d); err != nil || !strings.HasPrefix(d.Context, PredicateType) {
		return nil, errors.New("it is not an OpenVEX document; write one with `hyperpack audit --vex`")
	}
	a := &Attestation{Subjects: map[string]string{}}
	for _, s := range d.Statements {
		for _, product := range s.Products {
			id, _ := url.PathUnescape(product.ID)
			if match := digestURL.FindStringSubmatch(id); match != nil {
				a.Subjects[match[2]] = match[1]
			}
		}
	}
	subjects := []provenance.Resource{}
	for _, digest := range slices.Sorted(maps.Keys(a.Subjects)) {
		algorithm, sum, _ := strings.Cut(digest, ":")
		subjects = append(subjects, provenance.Resource{Name: a.Subjects[digest], Digest: map[string]string{algorithm: sum}})
	}
	payload, err := json.Marshal(struct {
		Type          string                `json:"_type"`
		Subjects      []provenance.Resource `json:"subject"`
		PredicateType string                `json:"predicateType"`
		Predicate     json.RawMessage       `json:"predicate"`
	}{"https://in-toto.io/Statement/v1", subjects, PredicateType, data})
	a.Envelope = &provenance.Envelope{PayloadType: provenance.PayloadType, Payload: payload}
	return a, err
}

// ReadAttestation reads a document, with the signature of the attestation beside it if there is one.
func ReadAttestation(file string) (*Attestation, error) {
	data, err := spec.ReadUpTo(file, maxSize)
	if err != nil {
		return nil, err
	}
	a, err := attest(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	data, err = spec.ReadUpTo(file+AttestationSuffix, 2*maxSize)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Stat(file + SignatureSuffix); err == nil {
			return nil, fmt.Errorf("%s is signed, but its signature for a registry is missing; copy %s%s along", file, file, AttestationSuffix)
		}
		return a, nil
	} else if err != nil {
		return nil, err
	}
	signed, err := provenance.Open(data)
	if err != nil || !bytes.Equal(signed.Payload, a.Payload) {
		return nil, fmt.Errorf("%s%s is not the signature of %[1]s; write both again with `hyperpack audit --vex --sign-key`", file, AttestationSuffix)
	}
	a.Envelope = signed
	return a, nil
}
