package verify_test

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/progress"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/verifytest"
	"hyperpack/internal/tools/verify"
)

const unit = "systemd/etcd.service"

func TestSignature(t *testing.T) {
	c := verifytest.NewCopy(t, releasetest.New(t, "").Build("config"))
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	other, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	want := func(key *ecdsa.PublicKey, state verify.Signature, problem string) {
		t.Helper()
		report, err := verify.Release(t.Context(), verify.Options{Dir: c.Dir, Key: key, ScratchDir: t.TempDir(), Progress: progress.Silent{}})
		must(t, err)
		if report.Signature != state || problem == "" && len(report.Problems) > 0 {
			t.Errorf("got %+v, want the signature to be %s", report, state)
		} else if problem != "" {
			wantProblem(t, report, checksums.SignatureName, problem)
		}
	}
	want(nil, verify.Absent, "")
	want(&key.PublicKey, verify.Absent, "missing")
	signature, err := checksums.Sign(key, c.Read(checksums.FileName))
	must(t, err)
	c.Write(checksums.SignatureName, signature)
	want(nil, verify.Unchecked, "")
	want(&key.PublicKey, verify.Valid, "")
	want(&other.PublicKey, verify.Invalid, "another key")
	c.Reseal(func(r *releaseinfo.Release) { r.Created = r.Created.AddDate(1, 0, 0) })
	want(&key.PublicKey, verify.Invalid, "was changed")
}

func TestTheListsThemselves(t *testing.T) {
	dist := releasetest.New(t, "").Build("config")
	editSums := func(change func(checksums.List)) func(verifytest.Copy) {
		return func(c verifytest.Copy) {
			list, err := checksums.Parse(c.Read(checksums.FileName))
			must(t, err)
			change(list)
			c.Write(checksums.FileName, list.Encode())
		}
	}
	zeros := strings.Repeat("0", 64)
	for _, damage := range []struct {
		do         func(verifytest.Copy)
		file, want string
	}{
		{func(c verifytest.Copy) { c.Remove(checksums.FileName) }, checksums.FileName, "missing"},
		{func(c verifytest.Copy) { c.Write(checksums.FileName, nil) }, checksums.FileName, "does not list release.json"},
		{func(c verifytest.Copy) { c.Write(checksums.FileName, []byte("<html>")) }, checksums.FileName, "line 1"},
		{editSums(func(l checksums.List) { delete(l, unit) }), checksums.FileName, "does not list " + unit},
		{editSums(func(l checksums.List) { l[unit] = zeros }), checksums.FileName, "its sum for " + unit},
		{editSums(func(l checksums.List) { l["../cache"] = zeros }), checksums.FileName, "not a path inside"},
		{editSums(func(l checksums.List) { l["gone\x1b[2J"] = zeros }), "gone?[2J", "missing"},
		{func(c verifytest.Copy) { c.Remove(releaseinfo.FileName) }, releaseinfo.FileName, "missing"},
		{func(c verifytest.Copy) { c.Flip(releaseinfo.FileName) }, releaseinfo.FileName, "SHA-256"},
		{func(c verifytest.Copy) { c.Write(releaseinfo.FileName, []byte("{")); c.Resum() }, releaseinfo.FileName, "not a release index"},
		{func(c verifytest.Copy) { c.Write(unit, c.Read(unit)[:100]) }, unit, "it has 100 bytes"},
		{func(c verifytest.Copy) { c.Remove(unit); must(t, syscall.Mkfifo(c.Path(unit), 0o644)) }, unit, "neither a file nor a link"},
		{func(c verifytest.Copy) { c.Remove(unit); must(t, os.Symlink(dist+"/"+unit, c.Path(unit))) }, unit, "should be a regular file"},
	} {
		c := verifytest.NewCopy(t, dist)
		damage.do(c)
		wantProblem(t, check(t, c.Dir), damage.file, damage.want)
	}

	c := verifytest.NewCopy(t, dist)
	c.Write(checksums.FileName, append([]byte("\ufeff"), bytes.ReplaceAll(c.Read(checksums.FileName), []byte("\n"), []byte("\r\n"))...))
	wantWhole(t, c.Dir)
	c.Write("NOTES.txt", nil)
	if report := check(t, c.Dir); len(report.Problems) > 0 || len(report.Notes) != 1 || !strings.Contains(report.Notes[0], "NOTES.txt") {
		t.Errorf("somebody else's file got the report %+v", report)
	}
}

func TestWhatCannotBeCheckedIsAnErrorAndBlamesNoFile(t *testing.T) {
	dist := releasetest.New(t, "").Build("config")
	newer := verifytest.NewCopy(t, dist)
	newer.Reseal(func(r *releaseinfo.Release) { r.Format++ })
	for want, options := range map[string]verify.Options{
		"name the folder":   {Dir: dist + "/nowhere"},
		"has neither":       {Dir: t.TempDir()},
		"a newer hyperpack": {Dir: newer.Dir},
		"set TMPDIR":        {Dir: dist, ScratchDir: dist + "/nowhere"},
	} {
		options.Progress = progress.Silent{}
		if _, err := verify.Release(t.Context(), options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := verify.Release(ctx, verify.Options{Dir: dist, Progress: progress.Silent{}}); !errors.Is(err, context.Canceled) {
		t.Errorf("an interrupted check gave %v", err)
	}
}
