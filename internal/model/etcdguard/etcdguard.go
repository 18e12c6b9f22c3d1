// Package etcdguard keeps a node's etcd from starting empty once it has held a cluster. Kubelets that
// meet an empty cluster delete all their pods.
//
// etcd itself asks, since at boot it may start before set-up does, as a unit or as a static pod.
package etcdguard

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
)

// File holds the Guard. It lies with etcd's certificates, which etcd's pod sees too, and without which no etcd starts.
const File = component.PKIDir + "/etcd/has-data.json"

// CheckVerb makes etcd print what is damaged. It is followed by a database's file, and perhaps its log's folder.
const CheckVerb = "__check"

// Guard names the folder in which etcd has held the cluster.
type Guard struct {
	DataDir string `json:"dataDir"`
}

// Read returns the guard of the machine at root. It is zero if there is none.
func Read(root string) Guard {
	var stored struct {
		Data Guard `json:"data"`
	}
	if data, err := os.ReadFile(filepath.Join(root, File)); err != nil || json.Unmarshal(data, &stored) != nil {
		return Guard{}
	}
	return stored.Data
}

// Check refuses to let etcd start with these arguments, if they name the guarded folder and its data is absent.
func Check(root string, args []string) error {
	dataDir := Read(root).DataDir
	// With a configuration file etcd ignores its flags, so they do not say where its data is.
	if dataDir == "" || lookup(args, "config-file") != "" || path.Clean(dataDir) != path.Clean(lookup(args, "data-dir")) {
		return nil
	}
	// etcd takes a folder with no log for a new one, whatever else is in it.
	logDir := cmp.Or(lookup(args, "wal-dir"), os.Getenv("ETCD_WAL_DIR"), path.Join(dataDir, "member/wal"))
	logs, _ := os.ReadDir(filepath.Join(root, logDir))
	if _, err := os.Stat(filepath.Join(root, dataDir, "member/snap")); err != nil {
		return Gone(dataDir)
	}
	if !slices.ContainsFunc(logs, func(entry os.DirEntry) bool { return strings.HasSuffix(entry.Name(), ".wal") }) {
		return Gone(logDir)
	}
	return nil
}

// Gone says that the cluster's data is not in its folder, and what to do.
func Gone(dir string) error {
	return fmt.Errorf("the cluster's data is gone from %s, and etcd waits for it; mount its disk or put its folder `member` back. "+
		"If it is lost, run `hyperkube node restore FILE`, or start afresh with `hyperkube node reset`", dir)
}

// lookup returns a flag's last value, in each form that Go's flag package takes.
func lookup(args []string, name string) (value string) {
	for i, arg := range args {
		switch flag, given, inline := strings.Cut(arg, "="); {
		case flag != "--"+name && flag != "-"+name:
		case inline:
			value = given
		case i+1 < len(args):
			value = args[i+1]
		}
	}
	return value
}
