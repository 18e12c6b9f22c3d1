package state

// RuntimeChangeFile lasts until the next boot, which restarts the runtime anyway.
var RuntimeChangeFile = Record[RuntimeChange]{Path: RunDir + "/runtime.json", Format: 1}

// CRIOPinsFile lists the pinned images by name, and says of each whether it is the release's.
var CRIOPinsFile = Record[map[string]bool]{Path: Dir + "/crio-pins.json", Format: 1}

// RuntimeChange is what one set-up leaves for the next.
type RuntimeChange struct {
	// RestartOwed is set from before the files change until the runtime has been restarted.
	RestartOwed bool `json:"restartOwed,omitempty"`
	// Rejected is the digest of a change that was taken back, and Why the reason.
	Rejected string `json:"rejected,omitempty"`
	Why      string `json:"why,omitempty"`
}
