// Package hyperpack embeds the sources from which an installed hyperpack compiles hyperkube.
// It sits at the root because go:embed reaches only downward.
package hyperpack

import "embed"

// Sources holds the packages of this module that hyperkube links. Its layout may change in any release.
// A pattern cannot exclude files, so these spell out the endings that are not _test.go.
//
//go:embed LICENSE go.mod go.sum internal/pack/compile/hyperkube.txtar
//go:embed cmd/pause/*[^t].go
//go:embed cmd/i*/*[^t].go
//go:embed multicall/*[^t].go
//go:embed systemd/*[^t].go systemd/*[^s]t.go
//go:embed internal/node/*[^t].go
//go:embed internal/[lmn]*/*/*[^t].go internal/[lmn]*/*/*[^s]t.go internal/[lmn]*/*/*[^e]st.go internal/[lmn]*/*/*[^t]est.go
//go:embed internal/node/*/*/*[^t].go internal/node/*/*/*[^s]t.go internal/node/*/*/*[^e]st.go internal/node/*/*/*[^t]est.go
//go:embed internal/node/*/*/*/*[^t].go
var Sources embed.FS
