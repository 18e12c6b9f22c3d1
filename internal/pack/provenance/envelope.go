package provenance

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
)

// PayloadType is the media type of an in-toto statement.
const PayloadType = "application/vnd.in-toto+json"

// Envelope is DSSE's: a statement and its signatures, of which there may be none.
type Envelope struct {
	PayloadType string      `json:"payloadType"`
	Payload     []byte      `json:"payload"`
	Signatures  []Signature `json:"signatures"`
}

// Signature is a DER-encoded ECDSA signature.
type Signature struct {
	Sig []byte `json:"sig"`
}

// Open reads an envelope.
func Open(data []byte) (*Envelope, error) {
	var e Envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return nil, fmt.Errorf("it is not a DSSE envelope: %w", err)
	} else if e.PayloadType != PayloadType {
		return nil, fmt.Errorf("it is not a DSSE envelope of the type %s", PayloadType)
	}
	return &e, nil
}

// Encode returns the envelope as its file holds it: on one line, which is also in-toto's .jsonl form.
func (e *Envelope) Encode() ([]byte, error) {
	data, err := json.Marshal(e)
	return append(data, '\n'), err
}

// signed returns the hash of DSSE's pre-authentication encoding.
func (e *Envelope) signed() []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload))
	return sum[:]
}

// Sign replaces the signatures with one by key. It follows RFC 6979, so the same key gives the same bytes.
func (e *Envelope) Sign(key *ecdsa.PrivateKey) error {
	signature, err := key.Sign(nil, e.signed(), crypto.SHA256)
	e.Signatures = []Signature{{signature}}
	return err
}

// SignedBy reports whether one of the signatures was made with key.
func (e *Envelope) SignedBy(key *ecdsa.PublicKey) bool {
	signed := e.signed()
	return slices.ContainsFunc(e.Signatures, func(s Signature) bool { return ecdsa.VerifyASN1(key, signed, s.Sig) })
}

// BundleType is the media type of a Sigstore bundle, the form in which cosign looks for an attestation.
const BundleType = "application/vnd.dev.sigstore.bundle.v0.3+json"

// Bundle returns a signed envelope as a Sigstore bundle, which leaves the choice of key to its reader.
func (e *Envelope) Bundle() ([]byte, error) {
	type material struct {
		PublicKey struct{} `json:"publicKey"`
	}
	return json.Marshal(struct {
		MediaType string    `json:"mediaType"`
		Material  material  `json:"verificationMaterial"`
		Envelope  *Envelope `json:"dsseEnvelope"`
	}{MediaType: BundleType, Envelope: e})
}
