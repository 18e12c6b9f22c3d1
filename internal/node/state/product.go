package state

// SavedValues lists the charts whose values file this node has stored in the cluster since it booted.
var SavedValues = Record[[]string]{Path: RunDir + "/values.json", Format: 1}

// HelmDir holds Helm's cache, and the plugin by which it calls the post-renderer.
const HelmDir = RunDir + "/helm"
