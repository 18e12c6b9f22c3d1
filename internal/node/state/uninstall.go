package state

// UninstallFile holds what an uninstall needs of the records that it removes. It stays while there is data for a later purge.
var UninstallFile = Record[*Uninstall]{Path: Dir + "/uninstall.json", Format: 1, Derived: true}

// Uninstall says where a node kept its things.
type Uninstall struct {
	Name            string `json:"name"`
	BackupDir       string `json:"backupDir"`
	EtcdDataDir     string `json:"etcdDataDir,omitempty"`
	RuntimeEndpoint string `json:"runtimeEndpoint,omitempty"`
	// Folders held set-up's files.
	Folders []string `json:"folders,omitempty"`
}
