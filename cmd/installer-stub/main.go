//go:build linux

// Command installer-stub is the start of a self-installing file. It runs `hyperkube node install FILE`
// with its own arguments, by the hyperkube that is in the file's bundle.
//
// That binary is unpacked into memory, so no folder has to be writable or allow programs to run.
package main

import (
	"archive/tar"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"hyperpack/internal/model/selfinstall"
)

const (
	// binaryPath is installtree.Binary, whose package is too large to import.
	binaryPath = "usr/bin/hyperkube"
	maxBinary  = 2 << 30
	maxWindow  = 128 << 20
)

func main() {
	fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[0], run())
	os.Exit(1)
}

// run returns only with an error.
func run() error {
	path, err := os.Executable()
	if err != nil {
		return fmt.Errorf("cannot find this file, which takes a mounted /proc: %w", err)
	}
	self, err := os.Open(path)
	if err != nil {
		return err
	}
	file, err := selfinstall.Open(self)
	if err != nil {
		return err
	}
	fd, err := unix.MemfdCreate("hyperkube", unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) {
		// Linux before 6.3 does not know that flag, and allows it anyway.
		fd, err = unix.MemfdCreate("hyperkube", unix.MFD_CLOEXEC)
	}
	if err != nil {
		return cannotRun(err, path)
	}
	binary := os.NewFile(uintptr(fd), fmt.Sprintf("/proc/self/fd/%d", fd))
	defer binary.Close()
	if err := unpack(binary, file); errors.Is(err, unix.ENOMEM) || errors.Is(err, unix.ENOSPC) {
		return cannotRun(err, path)
	} else if err != nil {
		return fmt.Errorf("this file is cut short or damaged: %w; fetch it again", err)
	}
	arguments := append([]string{"hyperkube", "node", "install", path}, os.Args[1:]...)
	return cannotRun(unix.Exec(binary.Name(), arguments, os.Environ()), path)
}

func cannotRun(err error, path string) error {
	return fmt.Errorf("cannot run a program from memory: %w; "+
		"copy the release's hyperkube too, and run `hyperkube node install %s`", err, path)
}

func unpack(w io.Writer, file *selfinstall.File) error {
	plain, err := zstd.NewReader(file.Bundle, zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return err
	}
	defer plain.Close()
	for files := tar.NewReader(plain); ; {
		header, err := files.Next()
		if err != nil {
			return err
		} else if header.Name != binaryPath {
			continue
		}
		hash := sha256.New()
		if _, err := io.CopyBuffer(io.MultiWriter(w, hash), io.LimitReader(files, maxBinary), make([]byte, 1<<20)); err != nil {
			return err
		} else if [sha256.Size]byte(hash.Sum(nil)) != file.BinarySHA256 {
			return errors.New("its hyperkube has the wrong SHA-256")
		}
		return nil
	}
}
