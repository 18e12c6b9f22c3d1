package state

// TrustFile holds the keys whose releases the node takes. Without it, a node takes any release.
var TrustFile = Record[TrustedKeys]{Path: Dir + "/trust.json", Format: 1}

// TrustedKeys are public keys, of which any one may sign a release.
type TrustedKeys struct {
	// Keys are in PKIX form, so each reads as the body of its PEM file.
	Keys [][]byte `json:"keys"`
	// Files are those of the release that named the keys. They may be installed again, though none of the keys signed them.
	Files []string `json:"files,omitempty"`
	// Releases are the IDs of those that have had their say on the keys. Installing one again changes none.
	Releases []string `json:"releases,omitempty"`
}
