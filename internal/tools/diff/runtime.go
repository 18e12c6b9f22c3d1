package diff

import "hyperpack/internal/model/releaseinfo"

// runtimeParts lists the bundled runtime. What is in it is listed only if the other release has one
// too, or it would bury the one fact that matters.
func runtimeParts(runtime, other *releaseinfo.Runtime) map[string]string {
	if runtime == nil {
		return nil
	}
	parts := map[string]string{
		"archive": "sha256:" + runtime.SHA256, "containerd": runtime.Containerd, "runc": runtime.Runc, "host's glibc": runtime.Glibc,
	}
	if other == nil {
		return parts
	}
	for _, deb := range runtime.Packages {
		parts[deb.Name] = deb.Version
	}
	for _, module := range runtime.Modules {
		parts[module.Path] = module.Version
	}
	return parts
}
