package verify

import (
	"bytes"
	"compress/gzip"
	"errors"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	"hyperpack/internal/lib/fstree"
)

func TestOutsideLayersOfEveryTypeThatContainerdUnpacks(t *testing.T) {
	plain := make([]byte, 1024)
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	if _, err := writer.Write(plain); errors.Join(err, writer.Close()) != nil {
		t.Fatal("cannot compress")
	}
	const ociType, dockerType = "application/vnd.oci.image.layer.", "application/vnd.docker.image.rootfs."
	for _, form := range []struct {
		data  []byte
		types []string
	}{
		{plain, []string{ociType + "v1.tar", ociType + "nondistributable.v1.tar", dockerType + "diff.tar", dockerType + "foreign.diff.tar"}},
		{zipped.Bytes(), []string{ociType + "v1.tar+gzip", ociType + "nondistributable.v1.tar+gzip", dockerType + "diff.tar.gzip", dockerType + "foreign.diff.tar.gzip"}},
		{zstd.EncodeTo(nil, plain), []string{ociType + "v1.tar+zstd", ociType + "nondistributable.v1.tar+zstd", dockerType + "diff.tar.zstd"}},
	} {
		for _, mediaType := range form.types {
			got, err := place{verifier: testVerifier(t)}.readLayer(fstree.Bytes(form.data), mediaType, platform{}, foreignLayer)
			if err != nil || got != digest.FromBytes(plain) {
				t.Errorf("%s: got %s, %v", mediaType, got, err)
			}
		}
	}
}
