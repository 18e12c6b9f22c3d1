package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// inspect prints a line of fields, two release.json files, and the installer's features. It takes the node's root.
var inspect = script{"inspect", `current=$1` + installed.CurrentDir + ` previous=$1` + installed.PreviousDir + `
sum() { if [ -e "$1" ]; then sha256sum <"$1" | cut -c-64; else echo ` + none + `; fi; }
has() { if [ -e "$1" ]; then echo true; else echo false; fi; }
echo $(sum "$current/` + installtree.ContentsName + `") $(sum "$previous/` + installtree.ContentsName + `") \
	$(sum "$1` + state.TrustFile.Path + `") $(has "$1` + installed.OlderDir + `") $(has "$1` + installed.TrialFile + `") \
	$(stat --file-system --format='%a %S' "$1` + state.Dir + `")
for slot in "$current" "$previous"; do cat "$slot/` + releaseinfo.FileName + `" 2>/dev/null || echo null; done
"$1/` + installtree.Binary + `" node ` + feature.Verb + ` 2>/dev/null || true`}

const none = "none"

// inspected is what a node reports.
type inspected struct {
	// previous has no Release on a node that was never upgraded.
	current, previous installtree.Description
	// keys is the SHA-256 of state.TrustFile, or none.
	keys string
	// changed says that a rollout which has not ended has begun to change the node, and onTrial that an install has not ended.
	changed, onTrial bool
	free             int64
	features         feature.Set
}

func parseInspected(output string) (seen inspected, err error) {
	fields, rest, _ := strings.Cut(output, "\n")
	var blocks, size int64
	_, err = fmt.Sscan(fields, &seen.current.ID, &seen.previous.ID, &seen.keys, &seen.changed, &seen.onTrial, &blocks, &size)
	decoder := json.NewDecoder(strings.NewReader(rest))
	if err != nil || decoder.Decode(&seen.current.Release) != nil || decoder.Decode(&seen.previous.Release) != nil ||
		seen.current.Release == nil || len(seen.current.Release.Platforms) != 1 {
		return seen, fmt.Errorf("hyperkube is not installed there, or its files are damaged; the node answered %.200q", fields)
	}
	seen.free, seen.features = blocks*size, feature.Parse(rest[decoder.InputOffset():])
	return seen, nil
}

func (r *run) inspect(ctx context.Context, h host) (inspected, error) {
	output, err := r.script(ctx, h, inspect, "")
	if err != nil {
		return inspected{}, err
	}
	return parseInspected(output)
}

// isTarget reports whether a node's slot holds the release to go to.
func (r *run) isTarget(slot installtree.Description) bool {
	if slot.Release == nil || len(slot.Release.Platforms) != 1 {
		return false
	}
	if b, known := r.Bundles[slot.Platform().Arch]; known {
		return slot.ID == b.ID
	}
	// Going back, only the ID for this node's own architecture is known.
	return slot.Release.Name() == r.Name
}

// keepsServers reports whether a node's servers will go on running while it moves to the release.
func (r *run) keepsServers(seen inspected) bool {
	next := r.releases[seen.current.Platform().Arch]
	if r.Back && r.isTarget(seen.previous) {
		next = seen.previous.Release
	}
	return next != nil && installed.OnlyProductDiffers(seen.current.Release, next)
}
