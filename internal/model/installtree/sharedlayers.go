package installtree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"hyperpack/internal/lib/oci"
)

const tarBlock = 512

// SharedEntries returns the tar entries of an extra image's SharedLayers, from the archives of the images before it.
// They and then the image's own archive, end to end, are a whole archive.
func SharedEntries(digests []string, archives []io.ReaderAt) (entries []io.Reader, _ error) {
	var wanted []string
	for _, digest := range digests {
		wanted = append(wanted, oci.BlobPath(digest))
	}
	for i, archive := range archives {
		file := io.NewSectionReader(archive, 0, math.MaxInt64)
		for reader := tar.NewReader(file); len(wanted) > 0; {
			header, err := reader.Next()
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", ExtraImageName(i), err)
			}
			if at := slices.Index(wanted, header.Name); at >= 0 {
				offset, err := file.Seek(0, io.SeekCurrent)
				if err != nil {
					return nil, err
				}
				// A blob's name and size fit one header block.
				entries = append(entries, io.NewSectionReader(file, offset-tarBlock, tarBlock+header.Size+(-header.Size&(tarBlock-1))))
				wanted = slices.Delete(wanted, at, at+1)
			}
		}
	}
	if len(wanted) > 0 {
		return nil, fmt.Errorf("no archive of the release holds %s; install the release again", wanted[0])
	}
	return entries, nil
}
