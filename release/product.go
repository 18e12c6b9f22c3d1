package release

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/model/signedfile"
)

// shipsProduct reports whether the spec has a product or charts. The bundle of one with neither keeps its earlier form.
func (b *build) shipsProduct() bool { return b.spec.Product != nil || len(b.spec.Charts) > 0 }

// readProduct puts the spec's product, files, kubeEnv and trust in the index.
func (b *build) readProduct() (err error) {
	b.header.Product = b.spec.Product
	if b.header.KubeEnv, err = kubeenv.NewDefaults(b.spec.KubeEnv); err != nil {
		return fmt.Errorf("kubeEnv: %w", err)
	}
	if b.header.NodeFiles, err = readNodeFiles(b.spec.Files); err != nil {
		return fmt.Errorf("files: %w", err)
	}
	for _, file := range b.spec.Trust {
		key, err := checksums.ReadPublicKey(file)
		if err != nil {
			return fmt.Errorf("trust: %w", err)
		}
		// Only the key itself is taken from its file, which may hold more.
		text, err := checksums.EncodePublicKey(key)
		if err != nil {
			return fmt.Errorf("trust: %s: %w", file, err)
		}
		if !slices.Contains(b.header.Trust, text) {
			b.header.Trust = append(b.header.Trust, text)
		}
	}
	if b.signKey != nil && len(b.header.Trust) > 0 {
		if own, _ := checksums.EncodePublicKey(&b.signKey.PublicKey); !slices.Contains(b.header.Trust, own) {
			b.Progress.Notef("This release hands over: its trust lacks the key that signs it, so nodes will refuse that key's next release.")
		}
	}
	return nil
}

func readNodeFiles(sources map[string]string) (files []releaseinfo.NodeFile, _ error) {
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		content, err := fstree.FromFile(sources[path])
		if err != nil {
			return nil, err
		}
		if content.Size > releaseinfo.MaxNodeFileSize {
			return nil, fmt.Errorf("%s is larger than %d MiB; put large data in an image", sources[path], releaseinfo.MaxNodeFileSize>>20)
		}
		data, err := content.ReadAll()
		if err != nil {
			return nil, err
		}
		files = append(files, releaseinfo.NodeFile{Path: path, Content: data})
	}
	return files, releaseinfo.CheckNodeFiles(files)
}

// checkKubeEnv plans a cluster's first node and a worker from the spec's defaults, as set-up would.
func (b *build) checkKubeEnv() error {
	if len(b.header.KubeEnv) == 0 {
		return nil
	}
	record, err := b.decodedFlagRecord()
	if err != nil {
		return err
	}
	var warnings []string
	for _, text := range []string{"KUBERNETES_MASTER: true", "KUBERNETES_MASTER_NAME: api.example.com"} {
		env, err := b.header.KubeEnv.Parse("kube-env", []byte(text))
		if err != nil {
			return fmt.Errorf("kubeEnv: %w", err)
		}
		plan, err := render.Node(&b.header, env, render.Host{})
		if err != nil {
			return fmt.Errorf("kubeEnv: %w", err)
		}
		flagWarnings, err := plan.Check(record)
		if err != nil {
			return fmt.Errorf("kubeEnv: %w", err)
		}
		warnings = slices.Concat(warnings, plan.Warnings, flagWarnings)
	}
	slices.Sort(warnings)
	return b.warn(slices.Compact(warnings), nil)
}

// writeProductFiles gives each self-installing file its second name, with the signature inside. It comes after the
// index and the sums, which must not depend on the key. It returns the target to show in the summary, if any.
func (b *build) writeProductFiles() (shown []target, _ error) {
	earlier := b.earlierProductFiles()
	for _, file := range earlier {
		b.out.Discard(file.path)
	}
	for _, p := range b.platforms {
		installer, built := installerOf(b.out.Files(), p.arch)
		if !built || b.header.Product == nil {
			continue
		}
		shown = []target{{name: "product"}}
		file := releaseinfo.File{Path: artefact.ProductFile(b.header.Product, p.arch), Target: shown[0].name}
		trailer, err := b.productTrailer(installer, earlier[p.arch])
		if err == nil {
			err = b.out.Extend(file, 0o755, installer.Path, trailer, cmp.Or(earlier[p.arch].path, file.Path))
		}
		if err != nil {
			return nil, err
		}
	}
	return shown, nil
}

// productTrailer signs the installer. With no key, it keeps a signature that `hyperpack sign` made and that still holds.
func (b *build) productTrailer(installer releaseinfo.File, earlier productFile) ([]byte, error) {
	digest, err := hex.DecodeString(installer.SHA256)
	signature := earlier.signature
	switch {
	case err != nil:
	case b.signKey != nil:
		signature, err = signedfile.Sign(b.signKey, digest)
	case signature != nil && signature.Signs(digest):
	case signature != nil || len(b.header.Trust) > 0:
		b.Progress.Notef("The product's file is not signed, and nodes that trust a key will refuse it; pass --sign-key, or run `hyperpack sign`.")
		return nil, nil
	default:
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return signature.Trailer()
}

// productFile is a product's file that the previous release left.
type productFile struct {
	path      string
	signature *signedfile.Signature
}

// earlierProductFiles returns, by architecture, those that are still what hyperpack wrote, signed or not.
func (b *build) earlierProductFiles() map[string]productFile {
	files, previous := map[string]productFile{}, b.out.Previous
	if previous == nil || previous.Product == nil {
		return files
	}
	for _, had := range previous.Platforms {
		installer, built := installerOf(previous.Files, had.Arch)
		name := artefact.ProductFile(previous.Product, had.Arch)
		path := filepath.Join(b.options.OutDir, name)
		b.out.Claim(name)
		signature, size, err := readSignature(path)
		if !built || err != nil || size != installer.Size {
			continue
		}
		digest, _ := hex.DecodeString(installer.SHA256)
		ours := signature != nil && signature.Signs(digest)
		if signature == nil {
			ours, _ = b.cache.HasDigest(path, installer.SHA256)
		}
		if ours {
			files[had.Arch] = productFile{name, signature}
		}
	}
	return files
}

func installerOf(files []releaseinfo.File, arch string) (releaseinfo.File, bool) {
	at := slices.IndexFunc(files, func(file releaseinfo.File) bool { return file.Path == artefact.Installer(arch) })
	if at < 0 {
		return releaseinfo.File{}, false
	}
	return files[at], true
}

func readSignature(path string) (_ *signedfile.Signature, body int64, _ error) {
	content, err := fstree.FromFile(path)
	if err != nil {
		return nil, 0, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	return signedfile.Read(file, content.Size)
}
