// Package verify checks a release folder, with no network: against its checksums, and then what is
// inside each artefact against the release's index.
package verify

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"os"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/releaseinfo"
)

// maxWorkers bounds the scratch space, since each holds one artefact unpacked.
const maxWorkers = 4

// Options says what Release checks.
type Options struct {
	Dir string
	// Key, if set, must have signed the release.
	Key *ecdsa.PublicKey
	// ScratchDir takes nameless files that hold artefacts while they are checked.
	ScratchDir string
	Progress   progress.Reporter
}

// verifier is one run of Release.
type verifier struct {
	Options
	ctx context.Context
	// abort ends the run for a fault of this machine, which says nothing about the release.
	abort   context.CancelCauseFunc
	root    *os.Root
	release *releaseinfo.Release
	// folder holds the release's files as they really are.
	folder place
	// layers, programs and runtimes hold what was learnt of each, since the same ones are in many artefacts.
	layers, programs, runtimes sync.Map

	mu     sync.Mutex
	report Report
	// counts holds the number of problems of each file.
	counts map[string]int
}

// Release returns all that is wrong with a release. An error means that it could not be checked.
func Release(ctx context.Context, options Options) (*Report, error) {
	v := &verifier{Options: options, counts: map[string]int{}, report: Report{Problems: []Problem{}, Notes: []string{}}}
	v.ctx, v.abort = context.WithCancelCause(ctx)
	defer v.abort(nil)
	var err error
	if v.root, err = os.OpenRoot(options.Dir); err != nil {
		return nil, fmt.Errorf("%w; name the folder that `hyperpack build` wrote", err)
	}
	defer v.root.Close()
	if err := v.checkFolder(); err != nil {
		return nil, err
	}
	if v.release != nil && v.checkIndex() {
		jobs := v.artefacts()
		if v.hasProvenance() {
			jobs = append(jobs, job{artefact.Provenance, v.checkProvenance})
		}
		v.run("check contents", jobs)
	}
	if err := context.Cause(v.ctx); err != nil {
		return nil, err
	}
	v.finishReport()
	return &v.report, nil
}

// job is the check of one file or folder.
type job struct {
	path  string
	check func()
}

func (v *verifier) run(name string, jobs []job) {
	step := v.Progress.Start(name, int64(len(jobs)))
	var group errgroup.Group
	group.SetLimit(min(runtime.GOMAXPROCS(0), maxWorkers))
	for _, j := range jobs {
		group.Go(func() error {
			defer step.Advance(1)
			// The readers of ELF and EROFS are not hardened against hostile input.
			defer func() {
				if cause := recover(); cause != nil {
					v.fail(j.path, "", "it is too damaged to read: %v", cause)
				}
			}()
			if v.ctx.Err() == nil {
				j.check()
			}
			return context.Cause(v.ctx)
		})
	}
	step.End(group.Wait())
}

// once returns the first result of learn for a key.
func once[Result any](results *sync.Map, key string, learn func() Result) Result {
	result, _ := results.LoadOrStore(key, sync.OnceValue(learn))
	return result.(func() Result)()
}
