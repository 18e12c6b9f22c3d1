package release

import (
	"context"
	"errors"

	"hyperpack"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/compile"
)

// Trial is a version of Kubernetes with changes to it.
type Trial = compile.Trial

// Try reports whether a trial's modules resolve and type-check. It compiles nothing, and writes no lock.
func Try(ctx context.Context, inputs Inputs, trial Trial) error {
	if inputs.Progress == nil {
		inputs.Progress = progress.Silent{}
	}
	store, err := cache.Open(inputs.CacheDir)
	if err != nil {
		return err
	}
	compiler := &compile.Compiler{Cache: store, Sources: hyperpack.Sources, Environ: inputs.Environ, Offline: inputs.Offline, Progress: inputs.Progress}
	return errors.Join(compiler.Try(ctx, trial), store.Close())
}
