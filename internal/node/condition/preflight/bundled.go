package preflight

import (
	"context"

	"hyperpack/internal/node/runtime/bundledruntime"
)

// AwaitsBundled reports whether the node is to run on its release's runtime, which set-up has yet to put in place.
func (h Host) AwaitsBundled() bool {
	if !h.Runtime.IsBundled() || h.Slot == nil || h.Slot.Platform().Runtime == nil {
		return false
	}
	return !bundledruntime.InPlace(h.Machine, h.Slot.Platform().Runtime)
}

func (h Host) bundledRuntime(ctx context.Context) Finding {
	if h.Slot == nil {
		return Failure("the node is to run on its release's, and no release is installed", "run `hyperkube node install BUNDLE`")
	}
	runtime := h.Slot.Platform().Runtime
	short := bundledruntime.Missing(h.Slot.Release.Tag)
	if runtime != nil {
		short = bundledruntime.ObserveHost(ctx, h.Machine).Judge(runtime)
	}
	if short != nil {
		return Failure(short.Reason, short.Remedy).doomsIf(true)
	}
	return Passed("the release's containerd %s and runc %s at %s", runtime.Containerd, runtime.Runc, h.Runtime.Endpoint)
}
