// Package release builds a release folder from a spec. It is the only orchestrator: every other
// package makes one thing, and is told what from.
package release

import (
	"io/fs"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/pack/lock"
)

// Reporter receives news of the work, from several goroutines at once.
type Reporter = progress.Reporter

// Step is a piece of work that a Reporter shows.
type Step = progress.Step

// Inputs says where a spec and all that it refers to come from. This package reads neither the
// environment nor the clock.
type Inputs struct {
	// SpecFile is the spec. If empty, it is hyperpack.yaml if there is one, or else the default spec.
	SpecFile string
	// CacheDir keeps downloads and layers between builds. It is required.
	CacheDir string
	// Mirror is the address of a Debian mirror. If empty, AptSources (the host's /etc/apt) is consulted.
	Mirror     string
	AptSources fs.FS
	// Snapshot is the address of a snapshot archive, for what no mirror has. If empty, there is none.
	Snapshot string
	Offline  bool
	// Now is the time against which signed indexes are judged. It reaches a release only through a new lock.
	Now time.Time
	// Environ is the environment for the go command.
	Environ []string
	// Remote sets how registries are reached.
	Remote []remote.Option
	// Repositories reaches chart repositories. If nil, they are reached with no credentials.
	Repositories http.RoundTripper
	Progress     Reporter
}

// Options says what Build makes.
type Options struct {
	Inputs
	OutDir string
	// Only names targets. If empty, the standard ones are built.
	Only []string
	// Platforms narrows the spec's platforms, each as linux/ARCH.
	Platforms []string
	// Prebuilt holds bin folders of earlier releases. If there is one, nothing is compiled.
	Prebuilt []string
	// SignKey is the file of an ECDSA private key.
	SignKey string
	// Epoch, unless zero, is every timestamp in the release in place of the lock's.
	Epoch time.Time
}

// UsageError is an error in Options themselves, such as a target that does not exist.
type UsageError struct{ error }

// Summary says what Build made.
type Summary struct {
	Dir     string          `json:"dir"`
	Version string          `json:"version"`
	Tag     string          `json:"tag"`
	Targets []TargetSummary `json:"targets"`
	// Removed holds the files of the previous release that this one lacks.
	Removed []string `json:"removed,omitempty"`
}

// TargetSummary is one target's part of a Summary.
type TargetSummary struct {
	Name  string   `json:"name"`
	Files []string `json:"files"`
	// Largest is the file that best stands for the target.
	Largest string `json:"largest"`
	Size    int64  `json:"size"`
	// Written is false if the folder already had every file.
	Written bool `json:"written"`
}

// Change is a pin that Lock added, removed or changed.
type Change = lock.Change
