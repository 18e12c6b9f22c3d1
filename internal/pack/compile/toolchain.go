package compile

import (
	"context"
	"errors"
	"fmt"
	"go/version"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"hyperpack/internal/model/minor"
)

// WarnOfOldToolchain says so if the lock's Go is older than the one that upstream builds this Kubernetes with.
// The standard library is in every component, and Go's patch releases fix its vulnerabilities.
func (c *Compiler) WarnOfOldToolchain(ctx context.Context, lock *Lock) {
	if lock == nil {
		return
	}
	// With no go command or no module there is nothing to compare, and whatever needs them says so.
	upstream, err := c.upstreamToolchain(ctx, lock.Kubernetes)
	if pinned := toolchainName(lock.Toolchain); err == nil && version.IsValid(pinned) && version.Compare(pinned, upstream) < 0 {
		c.Progress.Notef("warning: the lock pins %s, but Kubernetes %s is built with %s, so the binary lacks Go's later security fixes; "+
			"install %[3]s or newer, and run `hyperpack lock --update`", pinned, lock.Kubernetes, upstream)
	}
}

// checkGoIsNewEnough comes before any download. Left to itself, the go command would fail late, or switch to the
// first release of the newer Go, which has none of its fixes.
func checkGoIsNewEnough(ctx context.Context, gocmd goCommand, kubernetes string) error {
	row, _ := minor.Of(kubernetes)
	if row.Toolchain == "" {
		return nil
	}
	have, err := gocmd.toolchain(ctx)
	if needed := version.Lang(row.Toolchain); err == nil && version.IsValid(have) && version.Compare(have, needed) < 0 {
		return fmt.Errorf("building Kubernetes %s needs %s, and the go command is %s; install it, or set GOTOOLCHAIN=%s",
			kubernetes, needed, have, row.Toolchain)
	}
	return err
}

// upstreamToolchain reads Kubernetes' .go-version. The answer is cached, so that a build with nothing
// to compile still runs no go command.
func (c *Compiler) upstreamToolchain(ctx context.Context, kubernetes string) (toolchain string, err error) {
	key := []string{".go-version", kubernetes}
	if c.Cache.Recall(key, &toolchain) {
		return toolchain, nil
	}
	var upstream module
	out, err := c.download(ctx, c.goCommand(c.Cache.Scratch(), runtime.GOARCH, Changes{}),
		"mod", "download", "-json", kubernetesModule+"@"+kubernetes)
	if err := decodeModule(out, err, &upstream); err != nil {
		return "", err
	}
	text, err := os.ReadFile(filepath.Join(upstream.Dir, ".go-version"))
	if err == nil {
		toolchain = "go" + strings.TrimSpace(string(text))
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return toolchain, c.Cache.Remember(key, toolchain)
}
