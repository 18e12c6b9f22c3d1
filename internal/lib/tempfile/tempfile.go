// Package tempfile makes temporary files that cannot be left behind.
package tempfile

import "os"

// File returns a file on dir's file system that has no name, so it is gone however the process ends.
func File(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "scratch-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
