package state

// ImagesFile says which images a release loaded, and so which of them the node may delete.
var ImagesFile = Record[Images]{Path: Dir + "/images.json", Format: 1}

// Images holds image names in their full form.
type Images struct {
	// Loaded holds what releases have loaded, until it is deleted.
	Loaded []LoadedImage `json:"loaded,omitempty"`
	// Latest are the names of the release that was loaded last, and Before those of the one before it.
	Latest []string `json:"latest,omitempty"`
	Before []string `json:"before,omitempty"`
	// Operator are the names that the operator has loaded and not unpinned. A release may have them too.
	Operator []string `json:"operator,omitempty"`
}

// LoadedImage is one name of an image. ID is the digest of its config, and Digest that of its manifest.
type LoadedImage struct {
	Name   string `json:"name"`
	ID     string `json:"id"`
	Digest string `json:"digest,omitempty"`
}
