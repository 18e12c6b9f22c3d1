package sbom

import (
	"encoding/json"
	"fmt"
	"strings"

	"hyperpack/internal/model/releaseinfo"
)

// Claims is what one of this package's documents says, in a form to check against a release.
type Claims struct {
	// Image is a full reference; it and ImageID are empty for Programs.
	Image, ImageID string
	// RuntimeSHA256 is empty but for Runtime.
	RuntimeSHA256 string
	// ChartSHA256 is empty but for a chart, and ChartImages holds the name and digest of each of its images.
	ChartSHA256 string
	ChartImages []string
	Programs    []Program
	// Debian holds each package's version, by name.
	Debian map[string]string
	// Changes holds, by program, the name and version of each patch or other change in it.
	Changes map[string][]string
}

// Read reads a document that this package wrote.
func Read(data []byte) (*Claims, error) {
	var d document
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, fmt.Errorf("not an SPDX document: %w", err)
	}
	elements := map[string]element{}
	for _, e := range d.Packages {
		elements[e.ID] = e
	}
	claims := &Claims{Debian: map[string]string{}, Changes: map[string][]string{}}
	modules := map[string][]releaseinfo.Module{}
	for _, r := range d.Relationships {
		if to, listed := elements[r.To]; !listed {
			return nil, fmt.Errorf("it refers to %q, which it does not list", r.To)
		} else if r.Type == "DEPENDS_ON" {
			modules[r.From] = append(modules[r.From], releaseinfo.Module{Path: to.Name, Version: to.Version})
		} else if program := elements[r.From].Name; r.Type == "CONTAINS" && strings.HasPrefix(to.ID, "SPDXRef-"+changeKind+"-") {
			claims.Changes[program] = append(claims.Changes[program], to.Name+" "+to.Version)
		}
	}
	for _, e := range d.Packages {
		switch kind, _, _ := strings.Cut(strings.TrimPrefix(e.ID, "SPDXRef-"), "-"); {
		case kind == "Image":
			claims.Image, claims.ImageID = e.Name+":"+e.Version, strings.TrimPrefix(e.Comment, idComment)
		case kind == "Program" && len(e.Checksums) == 1:
			claims.Programs = append(claims.Programs, Program{Name: e.Name, SHA256: e.Checksums[0].Value, Modules: modules[e.ID]})
		case kind == "Runtime" && len(e.Checksums) == 1:
			claims.RuntimeSHA256 = e.Checksums[0].Value
		case kind == "Chart" && len(e.Checksums) == 1:
			claims.ChartSHA256 = e.Checksums[0].Value
		case kind == "ChartImage":
			claims.ChartImages = append(claims.ChartImages, e.Name+" "+e.Version)
		case kind == "Deb":
			claims.Debian[e.Name] = e.Version
		}
	}
	return claims, nil
}
