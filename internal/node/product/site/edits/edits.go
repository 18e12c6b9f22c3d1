// Package edits keeps the site's files in the cluster, so that the last edit of each wins, on whichever
// control plane it was made. It knows nothing of what the files mean.
package edits

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Record is the state of one file in the cluster.
type Record struct {
	// Digest identifies the text that is in force. It is empty once that file has been removed.
	Digest string `json:"digest,omitempty"`
	// Parts names the Secrets that hold the text, gzipped.
	Parts []string `json:"parts,omitempty"`
	// Node and Time say where and when the last edit was made.
	Node string    `json:"node"`
	Time time.Time `json:"time"`
	// Copies holds, by node, the digest of the file that each had when it last looked.
	Copies map[string]string `json:"copies"`
	// Earlier holds the digests of the texts that were in force before, the latest last.
	Earlier []string `json:"earlier,omitempty"`
}

// maxEarlier keeps the index small.
const maxEarlier = 16

// Copy is a file as one node has it.
type Copy struct {
	Text []byte
	// Modified is when it was last written.
	Modified time.Time
	// JustSaved says that the node saw it being saved a moment ago. It then wins whatever the clocks say.
	JustSaved bool
}

// Digest identifies a text.
func Digest(text []byte) string { return fmt.Sprintf("%.12x", sha256.Sum256(text)) }

// isLaterEdit reports whether a node's copy is to replace the text that is in force.
func (r Record) isLaterEdit(node string, c Copy) bool {
	digest, had := Digest(c.Text), r.Copies[node]
	switch {
	case digest == r.Digest:
		return false
	case len(r.Copies) == 0, c.JustSaved:
		return true
	case digest == had:
		// A boot or a restore may have given it a new time, but nobody has edited it.
		return false
	case had != "" && had == r.Digest:
		// Nobody else has changed the text since this node had it.
		return true
	case had == "" && slices.Contains(r.Earlier, digest):
		// A new machine has come with a copy of an old text.
		return false
	}
	return c.Modified.After(r.Time)
}

// With returns the record after a node reports this copy, or with nil that it has none. A new text has no Parts yet.
func (r Record) With(node string, c *Copy, now time.Time) Record {
	next := r
	next.Copies = map[string]string{}
	maps.Copy(next.Copies, r.Copies)
	if c == nil {
		delete(next.Copies, node)
		// The text stays in force while any node has it, so that a file can be moved from one to another.
		if r.Digest != "" && !slices.Contains(slices.Collect(maps.Values(next.Copies)), r.Digest) {
			next.replace("", node, now)
		}
		return next
	}
	next.Copies[node] = Digest(c.Text)
	if r.isLaterEdit(node, *c) {
		edited := c.Modified
		if c.JustSaved || edited.After(now) {
			edited = now
		}
		next.replace(next.Copies[node], node, edited)
	}
	return next
}

// Overruled says why the copy on a node that has the file is not in force.
func (r Record) Overruled() string {
	what := "edited"
	if r.Digest == "" {
		what = "removed"
	}
	return fmt.Sprintf("not in force, since it was %s on %s at %s; to make this copy win, save it again", what, r.Node, r.Time.Format(time.RFC3339))
}

func (r *Record) replace(digest, node string, edited time.Time) {
	if r.Digest != "" {
		r.Earlier = append(slices.Clone(r.Earlier[max(0, len(r.Earlier)-maxEarlier+1):]), r.Digest)
	}
	// The time never goes back, or an edit that has lost would win after all.
	if r.Digest, r.Parts, r.Node = digest, nil, node; edited.After(r.Time) {
		r.Time = edited.UTC()
	}
}
