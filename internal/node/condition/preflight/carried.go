package preflight

import (
	"context"

	"hyperpack/internal/node/runtime/carriedruntime"
)

// AwaitsCarried reports whether the node is to run on its release's runtime, which set-up has yet to put in place.
func (h Host) AwaitsCarried() bool {
	if !h.Runtime.IsCarried() || h.Slot == nil || h.Slot.Platform().Runtime == nil {
		return false
	}
	return !carriedruntime.InPlace(h.Machine, h.Slot.Platform().Runtime)
}

func (h Host) carriedRuntime(ctx context.Context) Finding {
	if h.Slot == nil {
		return Failure("the node is to run on its release's, and no release is installed", "run `hyperkube node install BUNDLE`")
	}
	runtime := h.Slot.Platform().Runtime
	short := carriedruntime.Missing(h.Slot.Release.Tag)
	if runtime != nil {
		short = carriedruntime.ObserveHost(ctx, h.Machine).Judge(runtime)
	}
	if short != nil {
		return Failure(short.Reason, short.Remedy).doomsIf(true)
	}
	return Passed("the release's containerd %s and runc %s at %s", runtime.Containerd, runtime.Runc, h.Runtime.Endpoint)
}
