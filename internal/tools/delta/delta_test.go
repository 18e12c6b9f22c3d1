package delta

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/testkit/releasetest"
	"hyperpack/internal/testkit/treetest"
	"hyperpack/release"
)

func TestTwoBuiltReleasesMakeOneSignedDelta(t *testing.T) {
	t.Parallel()
	const shop = "product: {name: shop, version: %d.0.0}\nrevision: %[1]d\n"
	p := releasetest.New(t, "")
	p.Sign()
	key, err := checksums.ReadPrivateKey(p.Options.SignKey)
	must(t, err)
	build := func(version int, target string, magic []byte) string {
		p.SetSpec(fmt.Sprintf(shop, version))
		p.SetPrebuilt(runtime.GOARCH, "hyperkube", slices.Concat(releasetest.Program(t, "v1.37.3", runtime.GOARCH), magic))
		p.Options.OutDir = p.Path(fmt.Sprint("dist", version))
		return p.Build(target)
	}
	first, old, next := build(1, "bundle", nil), build(2, "installer", delta.Magic), build(3, "bundle", delta.Magic)
	dir := t.TempDir()
	signed, later := Options{Old: old, New: next, Out: dir + "/signed", Key: key}, Options{Old: old, New: next, Out: dir + "/later"}
	report, err := Make(t.Context(), signed)
	must(t, err)
	file, err := os.ReadFile(signed.Out)
	must(t, err)
	if report.Size != int64(len(file)) || report.Size > 20_000 || report.Whole < 500_000 || len(report.Notes) > 0 {
		t.Errorf("the delta has %d bytes: %+v", len(file), report)
	}

	_, err = Make(t.Context(), later)
	must(t, err)
	unsigned, err := os.ReadFile(later.Out)
	must(t, err)
	for range 2 {
		must(t, release.SignFile(later.Out, key))
		if again, err := os.ReadFile(later.Out); err != nil || !bytes.Equal(again, file) {
			t.Errorf("signing later gives another file: %v", err)
		}
	}
	must(t, os.WriteFile(later.Out, unsigned[:len(unsigned)-1], 0o644))
	if err := release.SignFile(later.Out, key); !strings.Contains(fmt.Sprint(err), "damaged") {
		t.Errorf("signing a delta that is cut short: %v", err)
	}

	for want, o := range map[string]Options{
		"too old to apply a delta": {Old: first, New: next, Out: signed.Out},
		"the same release":         {Old: next, New: next, Out: signed.Out},
		"is a file of the release": {Old: old, New: next, Out: filepath.Join(next, artefact.Bundle(runtime.GOARCH))},
		"not a regular file":       {Old: old, New: next, Out: dir},
	} {
		if _, err := Make(t.Context(), o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	must(t, os.Truncate(filepath.Join(next, artefact.Bundle(runtime.GOARCH)), report.Whole/2))
	if _, err := Make(t.Context(), signed); !strings.Contains(fmt.Sprint(err), "cannot read "+next) {
		t.Errorf("a bundle that is cut short: %v", err)
	}
	left, _ := os.ReadDir(dir)
	if kept, _ := os.ReadFile(signed.Out); !bytes.Equal(kept, file) || len(left) != 2 {
		t.Errorf("a refusal changed the delta, or left a file: %v", left)
	}
}

func TestAPairThatNoNodeCouldUseIsRefused(t *testing.T) {
	folder := func(kubernetes, product string, archs ...string) string {
		r, dir := treetest.Release(kubernetes), t.TempDir()
		r.Product, r.Platforms = &releaseinfo.Product{Name: product, Version: "1"}, nil
		for _, arch := range archs {
			r.Platforms = append(r.Platforms, releaseinfo.Platform{Arch: arch})
			if arch != "s390x" {
				must(t, os.WriteFile(filepath.Join(dir, artefact.Bundle(arch)), nil, 0o644))
			}
		}
		index, err := r.Encode()
		must(t, err)
		must(t, os.WriteFile(filepath.Join(dir, releaseinfo.FileName), index, 0o644))
		return dir
	}
	old := folder("v1.35.4", "shop", "amd64", "arm64", "s390x")
	for want, o := range map[string]Options{
		"skips a minor version":      {New: folder("v1.37.0", "shop", "amd64")},
		"cannot go back a minor":     {New: folder("v1.34.9", "shop", "amd64")},
		"different products":         {New: folder("v1.36.0", "bank", "amd64")},
		"no platform in common":      {New: folder("v1.36.0", "shop", "ppc64le")},
		"choose one with --platform": {New: folder("v1.36.0", "shop", "amd64", "arm64")},
		"not for arm64":              {New: folder("v1.36.0", "shop", "amd64"), Arch: "arm64"},
		"target bundle or installer": {New: folder("v1.36.0", "shop", "s390x")},
		"not a folder that":          {New: t.TempDir()},
	} {
		o.Old, o.Out = old, filepath.Join(t.TempDir(), "delta")
		if _, err := Make(t.Context(), o); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestItSaysWhenNodesWillRefuseTheDelta(t *testing.T) {
	p := releasetest.New(t, "")
	trusted, err := checksums.EncodePublicKey(p.Sign())
	must(t, err)
	p.Sign()
	other, err := checksums.ReadPrivateKey(p.Options.SignKey)
	must(t, err)
	old := treetest.Release("v1.37.3")
	treetest.AddProduct(old, "1.0.0")
	old.Trust = []string{trusted}
	got := fmt.Sprint(refusals(Options{}, old, old), refusals(Options{Key: other}, old, old))
	for _, want := range []string{"raise the product's version", "takes only signed files", "does not trust the key"} {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q", got, want)
		}
	}
}
