package releaseinfo

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Product is what a site sees of a release. It changes no binary and no Kubernetes image.
type Product struct {
	Name    string `json:"name"`
	Version string `json:"version"`
}

// Both are parts of a file's name, and values of a Node's labels.
var (
	productName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$`)
	productVersion = regexp.MustCompile(`^[A-Za-z0-9]([A-Za-z0-9.+-]{0,38}[A-Za-z0-9])?$`)
)

// Check refuses a name or a version that cannot name a file or label a Node.
func (p Product) Check() error {
	if !productName.MatchString(p.Name) {
		return fmt.Errorf("the product's name is %q; use 1 to 40 lower-case letters, digits and inner hyphens, such as acme-shop", p.Name)
	}
	if !productVersion.MatchString(p.Version) {
		return fmt.Errorf("the product's version is %q; use 1 to 40 letters and digits, with . + or - between them, such as 2.1.0", p.Version)
	}
	return nil
}

// String returns the name and the version: acme-shop 2.1.0.
func (p Product) String() string { return p.Name + " " + p.Version }

// Name is what messages call the release: "acme-shop 2.1.0 (v1.37.2-r2)", or its tag if it has no product.
func (r *Release) Name() string {
	if r.Product == nil {
		return r.Tag
	}
	return fmt.Sprintf("%s (%s)", r.Product, r.Tag)
}

// VersionAndProduct is what follows the word Kubernetes in the message of the day: "v1.37.2 for acme-shop 2.1.0".
func (r *Release) VersionAndProduct() string {
	if r.Product == nil {
		return r.Version
	}
	return r.Version + " for " + r.Product.String()
}

// The limits on the spec's files, which release.json holds.
const (
	MaxNodeFiles    = 64
	MaxNodeFileSize = 1 << 20
	MaxNodeFilesSum = 4 << 20
)

// NodeFile is one of the spec's files. Set-up writes it on every node, where only root may read it.
type NodeFile struct {
	// Path is absolute.
	Path    string `json:"path"`
	Content []byte `json:"content"`
}

// NodeFileDir is the only folder that the spec's files may be in, at any depth.
const NodeFileDir = "/etc/kubernetes"

// reservedNames are the entries of NodeFileDir that set-up or the site owns.
var reservedNames = []string{
	"addons", "addons.d", "admin.pem", "api", "args", "config", "dns", "kube-env", "kubeadm.yaml", "kubelet",
	"manifests", "pki", "tmp", "values.d",
}

var nodeFilePath = regexp.MustCompile(`^(/[A-Za-z0-9_][A-Za-z0-9_.-]{0,99}){3,8}$`)

// CheckNodeFilePath refuses a path at which a release may not put a file.
func CheckNodeFilePath(name string) error {
	rest, inside := strings.CutPrefix(name, NodeFileDir+"/")
	if !inside || !nodeFilePath.MatchString(name) {
		return fmt.Errorf("%.200q is not a plain path below %s; use letters, digits, _ . and -, and at most 6 levels, as in %[2]s/audit.yaml",
			name, NodeFileDir)
	}
	first, _, _ := strings.Cut(rest, "/")
	if slices.Contains(reservedNames, first) || strings.HasPrefix(first, "kube-env.") || strings.Contains(first+".", ".conf.") {
		return fmt.Errorf("%s/%s belongs to set-up or to the site; choose another name", NodeFileDir, first)
	}
	return nil
}

// CheckNodeFiles refuses files that set-up could not all write.
func CheckNodeFiles(files []NodeFile) error {
	if len(files) > MaxNodeFiles {
		return fmt.Errorf("there are %d files, and the limit is %d", len(files), MaxNodeFiles)
	}
	sum := 0
	for i, file := range files {
		if err := CheckNodeFilePath(file.Path); err != nil {
			return err
		}
		if sum += len(file.Content); len(file.Content) > MaxNodeFileSize || sum > MaxNodeFilesSum {
			return fmt.Errorf("%s is too large: the limit is %d MiB for one file and %d MiB for all; put large data in an image",
				file.Path, MaxNodeFileSize>>20, MaxNodeFilesSum>>20)
		}
		for _, other := range files[:i] {
			if strings.HasPrefix(file.Path+"/", other.Path+"/") || strings.HasPrefix(other.Path, file.Path+"/") {
				return fmt.Errorf("%s and %s cannot both be files; rename one", other.Path, file.Path)
			}
		}
	}
	return nil
}

func (r *Release) checkProduct() error {
	if r.Product != nil {
		if err := r.Product.Check(); err != nil {
			return err
		}
	}
	return CheckNodeFiles(r.NodeFiles)
}
