package release

import (
	"fmt"
	"maps"
	"slices"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/pack/cache"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/licenses"
	"hyperpack/internal/pack/sbom"
)

// classified is the cached outcome of reading licences, by module or package.
type classified map[string]licenses.Terms

func (classified) Blobs() []cache.Sum { return nil }

// classifyLicenses names the licences of the programs' modules and of the base's packages. It goes by
// the texts that the release itself carries, so any bin folder given to --prebuilt will do.
func (p *platform) classifyLicenses(programs []sbom.Program) (on sbom.Platform, err error) {
	on = sbom.Platform{Release: &p.header, Arch: p.arch}
	var modules []string
	for _, program := range programs {
		for _, module := range program.Modules {
			modules = append(modules, module.Path)
		}
	}
	// A folder's module is in no build info, and a fork's texts are filed under the path that it stands in for.
	for _, moved := range p.header.Modules {
		modules = append(modules, moved.Path)
	}
	for _, program := range p.header.Programs {
		modules = append(modules, program.Module)
	}
	classifier := licenses.NewClassifier()
	if on.ModuleTerms, err = p.classifyModules(classifier, p.programs.Files[compile.LicensesFile], modules); err != nil {
		return on, err
	}
	on.ModuleTerms = maps.Clone(on.ModuleTerms)
	for _, moved := range p.header.Modules {
		if moved.Fork != "" {
			on.ModuleTerms[moved.Fork] = on.ModuleTerms[moved.Path]
		}
	}
	if !slices.ContainsFunc(p.spec.Images(), p.spec.OnDebian) {
		return on, nil
	}
	on.PackageTerms, err = cache.Step(p.cache, []any{"package licences", p.toolID, p.debianKey()}, func() (classified, error) {
		root, err := p.debianTree()
		if err != nil {
			return nil, err
		}
		return classifier.OfPackages(root, p.lock.Debian.Packages[p.arch])
	})
	return on, err
}

// classifyModules names the licences of modules, by path, from the texts that their compile gathered.
func (p *platform) classifyModules(classifier *licenses.Classifier, texts fstree.Content, modules []string) (classified, error) {
	terms, err := cache.Step(p.cache, []any{"module licences", p.toolID, texts.SHA256, modules}, func() (classified, error) {
		tarball, err := texts.Open()
		if err != nil {
			return nil, err
		}
		defer tarball.Close()
		return classifier.OfModules(tarball, modules)
	})
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", compile.LicensesFile, err)
	}
	return terms, nil
}
