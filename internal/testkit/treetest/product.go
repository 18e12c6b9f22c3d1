package treetest

import (
	"crypto/sha256"
	"fmt"

	"hyperpack/internal/model/releaseinfo"
)

// AddProduct gives a release this version of the product "shop", which has one chart.
func AddProduct(release *releaseinfo.Release, version string) {
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(version)))
	release.Product = &releaseinfo.Product{Name: "shop", Version: version}
	release.Charts = []releaseinfo.Chart{{Name: "shop", Namespace: "shop", Chart: "shop", Version: version, SHA256: digest, ValuesSHA256: digest}}
}
