package state

// EncryptionFile holds an encryption.Stage, for when the API server does not answer.
var EncryptionFile = Record[string]{Path: Dir + "/encryption.json", Format: 1, Derived: true}
