// Package handover replaces this process with a program that is kept near its own file.
package handover

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Main returns a main function that runs the first of the files that exists, each relative to this
// executable's folder, under a name and with this process's arguments.
func Main(name string, files ...string) func() {
	return func() {
		fmt.Fprintf(os.Stderr, "cannot run %s: %v\n", name, run(name, files))
		os.Exit(1)
	}
}

// run returns only if it fails.
func run(name string, files []string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	args := append([]string{name}, os.Args[1:]...)
	var tried []string
	for _, file := range files {
		file = filepath.Join(filepath.Dir(self), file)
		info, err := os.Stat(file)
		if errors.Is(err, fs.ErrNotExist) {
			tried = append(tried, file)
			continue
		} else if err != nil {
			return err
		} else if info.Mode()&0o111 == 0 {
			return fmt.Errorf("%s: %w", file, runCopy(file, args))
		}
		return fmt.Errorf("%s: %w", file, unix.Exec(file, args, os.Environ()))
	}
	return fmt.Errorf("it is a file of its own, which is at none of %s", strings.Join(tried, ", "))
}

// runCopy runs a program that was installed as data, from memory, which needs no right to write anywhere.
func runCopy(file string, args []string) error {
	source, err := os.Open(file)
	if err != nil {
		return err
	}
	defer source.Close()
	descriptor, err := unix.MemfdCreate(args[0], unix.MFD_CLOEXEC)
	if err != nil {
		return fmt.Errorf("%w; make the file executable", err)
	}
	memory := os.NewFile(uintptr(descriptor), file)
	defer memory.Close()
	if _, err := io.Copy(memory, source); err != nil {
		return err
	}
	return fmt.Errorf("%w; make the file executable", unix.Exec(fmt.Sprintf("/proc/self/fd/%d", descriptor), args, os.Environ()))
}
