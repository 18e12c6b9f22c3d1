package manifest

import "hyperpack/internal/model/flaglist"

// NamedFiles returns the files that a server reads because of these flags.
func NamedFiles(flags flaglist.List) (files []string) {
	for _, flag := range flags {
		for _, mount := range flagMounts(flag) {
			if mount.File && flag.Name != "log-file" {
				files = append(files, mount.Path)
			}
		}
	}
	return files
}
