package state

// ReleaseFilesFile lists the files of the spec that set-up has written, each with the SHA-256 of its content.
// While a file is being replaced it has two.
var ReleaseFilesFile = Record[map[string][]string]{Path: Dir + "/files.json", Format: 1, Private: true}
