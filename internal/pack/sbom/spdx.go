// Package sbom writes a release's bills of materials as SPDX 2.3 JSON.
package sbom

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"time"

	"hyperpack/internal/pack/licenses"
)

// document and the types below are the part of SPDX that is used. They are written here so that
// SPDX's own library is an independent judge of the result.
type document struct {
	Version       string         `json:"spdxVersion"`
	DataLicense   string         `json:"dataLicense"`
	ID            string         `json:"SPDXID"`
	Name          string         `json:"name"`
	Namespace     string         `json:"documentNamespace"`
	Creation      creation       `json:"creationInfo"`
	Packages      []element      `json:"packages"`
	Relationships []relationship `json:"relationships"`
	Quoted        []quoted       `json:"hasExtractedLicensingInfos,omitempty"`
}

// quoted is the wording of a licence that SPDX has no identifier for.
type quoted struct {
	ID   string `json:"licenseId"`
	Text string `json:"extractedText"`
}

type creation struct {
	Created  string   `json:"created"`
	Creators []string `json:"creators"`
}

// element is what SPDX calls a package.
type element struct {
	ID            string      `json:"SPDXID"`
	Name          string      `json:"name"`
	Version       string      `json:"versionInfo,omitempty"`
	Supplier      string      `json:"supplier,omitempty"`
	Download      string      `json:"downloadLocation"`
	FilesAnalyzed bool        `json:"filesAnalyzed"`
	Checksums     []checksum  `json:"checksums,omitempty"`
	Source        string      `json:"sourceInfo,omitempty"`
	License       string      `json:"licenseDeclared,omitempty"`
	Comment       string      `json:"comment,omitempty"`
	References    []reference `json:"externalRefs,omitempty"`
	Purpose       string      `json:"primaryPackagePurpose"`
}

type checksum struct {
	Algorithm string `json:"algorithm"`
	Value     string `json:"checksumValue"`
}

type reference struct {
	Category string `json:"referenceCategory"`
	Type     string `json:"referenceType"`
	Locator  string `json:"referenceLocator"`
}

type relationship struct {
	From string `json:"spdxElementId"`
	Type string `json:"relationshipType"`
	To   string `json:"relatedSpdxElement"`
}

const (
	documentID  = "SPDXRef-DOCUMENT"
	noAssertion = "NOASSERTION"
)

func newDocument(name string, created time.Time) *document {
	return &document{
		Version: "SPDX-2.3", DataLicense: "CC0-1.0", ID: documentID, Name: name,
		Creation: creation{Created: created.UTC().Format(time.RFC3339), Creators: []string{"Tool: hyperpack"}},
	}
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9.]+`)

// elementID has a hash, which tells apart the names that differ only in what an ID cannot hold.
func elementID(kind, name, version string) string {
	hash := sha256.Sum256([]byte(name + " " + version))
	return fmt.Sprintf("SPDXRef-%s-%s-%x", kind, notInID.ReplaceAllString(name, "-"), hash[:4])
}

// add relates an element to another, lists it unless it is there already, and returns its ID.
func (d *document) add(from, relation, kind string, e element) string {
	e.ID, e.Download = elementID(kind, e.Name, e.Version), noAssertion
	d.Relationships = append(d.Relationships, relationship{from, relation, e.ID})
	for _, other := range d.Packages {
		if other.ID == e.ID {
			return e.ID
		}
	}
	d.Packages = append(d.Packages, e)
	return e.ID
}

// declare returns the expression for an element's licences, and quotes those that SPDX does not list.
func (d *document) declare(terms licenses.Terms) string {
	for _, id := range slices.Sorted(maps.Keys(terms.Texts)) {
		if q := (quoted{id, terms.Texts[id]}); !slices.Contains(d.Quoted, q) {
			d.Quoted = append(d.Quoted, q)
		}
	}
	return cmp.Or(terms.Expression(), noAssertion)
}

// encode names the document after its content: SPDX wants a unique name, and a build a repeatable one.
func (d *document) encode() ([]byte, error) {
	unnamed, err := json.Marshal(d)
	if err != nil {
		return nil, err
	}
	d.Namespace = fmt.Sprintf("https://spdx.org/spdxdocs/%s-%x", notInID.ReplaceAllString(d.Name, "-"), sha256.Sum256(unnamed))
	data, err := json.MarshalIndent(d, "", "  ")
	return append(data, '\n'), err
}

func sha256Sum(hex string) []checksum { return []checksum{{"SHA256", hex}} }
