package outdir

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/google/renameio/v2"
)

func wantFolder(t *testing.T, dir, want string) {
	t.Helper()
	var got []string
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		got = append(got, entry.Name()+"="+string(data))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the folder has %v, want %s", got, want)
	}
}

func mustHold(t *testing.T, file string) *Held {
	t.Helper()
	held, err := Hold(t.Context(), file, t.Logf)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { held.Close() })
	return held
}

func TestTheNextRunRemovesWhatAKilledOneLeft(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, "a.delta")
	pending, err := renameio.NewPendingFile(file, renameio.WithTempDir(dir))
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(pending.Close(), os.Mkdir(filepath.Join(dir, stagingName), 0o700),
		os.WriteFile(filepath.Join(dir, ".a.delta20270102"), []byte("mine"), 0o644)); err != nil {
		t.Fatal(err)
	}
	mustHold(t, file)
	wantFolder(t, dir, ".a.delta20270102=mine")
}

func TestASecondRunWaitsForTheFirst(t *testing.T) {
	file := filepath.Join(t.TempDir(), "a.delta")
	first := mustHold(t, file)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	if _, err := Hold(ctx, file, func(string, ...any) { interrupt() }); !errors.Is(err, context.Canceled) {
		t.Fatalf("beside the first run: %v", err)
	}
	second, err := Hold(t.Context(), file, func(string, ...any) { first.Close() })
	if err != nil {
		t.Fatal(err)
	}
	second.Close()
}

func TestAFileAndItsSignatureAreReplacedTogether(t *testing.T) {
	dir := t.TempDir()
	held := mustHold(t, filepath.Join(dir, "vex"))
	replace := func(text string, failure error, suffixes ...string) {
		t.Helper()
		err := held.Replace(func(path string) (err error) {
			for _, suffix := range suffixes {
				err = errors.Join(err, os.WriteFile(path+suffix, []byte(text), 0o644))
			}
			return errors.Join(err, failure)
		}, ".sig")
		if !errors.Is(err, failure) {
			t.Fatal(err)
		}
	}
	replace("1", nil, "", ".sig")
	replace("2", syscall.ENOSPC, "")
	wantFolder(t, dir, "vex=1 vex.sig=1")
	replace("3", nil, "")
	wantFolder(t, dir, "vex=3")
}

func TestOnlyAFileInAFolderIsHeld(t *testing.T) {
	dir := t.TempDir()
	for file, want := range map[string]string{dir: "not a regular file", filepath.Join(dir, "none/a.delta"): "cannot write into the folder"} {
		if _, err := Hold(t.Context(), file, t.Logf); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}
