package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestRecordsRefuseAnotherFormatAndDamage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "record.json")
	if got, err := ReadRecord[string](path); got != "" || err != nil {
		t.Errorf("no record: %q, %v", got, err)
	}
	if err := WriteRecord(path, "kept"); err != nil {
		t.Fatal(err)
	}
	if got, err := ReadRecord[string](path); got != "kept" || err != nil {
		t.Errorf("%q, %v", got, err)
	}
	for text, want := range map[string]string{`{"format":2}`: "has format 2", `{"format":`: "is damaged"} {
		if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
		if _, err := ReadRecord[string](path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestWriteFileTightensAFileThatAlreadyHasTheContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secret")
	for i, mode := range []os.FileMode{0o644, 0o600} {
		changed, err := WriteFile(path, []byte("x"), mode)
		if info, _ := os.Stat(path); err != nil || changed != (i == 0) || info.Mode() != mode {
			t.Errorf("mode %o: changed %t, %v", mode, changed, err)
		}
	}
}

func TestALockHasOneHolder(t *testing.T) {
	lock := Lock(filepath.Join(t.TempDir(), "lock"))
	held, err := lock.Try()
	if err != nil {
		t.Fatal(err)
	}
	if _, err := lock.Try(); !errors.Is(err, ErrLocked) {
		t.Errorf("a second holder: %v", err)
	}
	next, err := lock.Wait(t.Context(), func(string, ...any) { held.Close() })
	if err != nil {
		t.Fatal(err)
	}
	next.Close()
}

func TestPollReportsTheLastRealFailure(t *testing.T) {
	tries := 0
	err := Poll(t.Context(), time.Second, func(ctx context.Context) error {
		if tries++; tries == 1 {
			return errors.New("the cause")
		}
		<-ctx.Done()
		return ctx.Err()
	})
	if err == nil || err.Error() != "the cause" {
		t.Error(err)
	}
}
