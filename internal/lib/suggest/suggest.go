// Package suggest finds the known name that a mistyped one was probably meant to be.
package suggest

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to typed, or "" if none is close. The first wins a tie.
func Nearest(typed string, known []string) string {
	nearest, limit := "", max(2, len(typed)/3)+1
	for _, name := range known {
		// A length far off cannot match, and skipping it keeps absurd input cheap.
		if len(typed) > 2*len(name)+2 {
			continue
		}
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)); distance < limit {
			nearest, limit = name, distance
		}
	}
	return nearest
}

// Hint returns the end of an error message: the nearest known name, or else all of them.
func Hint(typed string, known []string) string {
	if nearest := Nearest(typed, known); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "use one of: " + strings.Join(known, ", ")
}
