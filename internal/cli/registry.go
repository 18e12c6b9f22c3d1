package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"hyperpack/internal/tools/registry"
)

// registryFlags adds the flags of every command that reaches registries, and finds the user's credentials.
func registryFlags(cmd *cobra.Command) *registry.Options {
	options := &registry.Options{AuthFiles: authFiles(), UserAgent: "hyperpack"}
	cmd.Flags().StringArrayVar(&options.CAFiles, "ca-file", nil, "trust the CA in this PEM `FILE` for registries; may be repeated")
	return options
}

// authFiles lists where `docker login` and `podman login` keep credentials. A file that the user
// named comes first.
func authFiles() []string {
	var files []string
	add := func(dir, name string) {
		if dir != "" {
			files = append(files, filepath.Join(dir, name))
		}
	}
	home, _ := os.UserHomeDir()
	add(os.Getenv("REGISTRY_AUTH_FILE"), "")
	if dir := os.Getenv("DOCKER_CONFIG"); dir != "" {
		add(dir, "config.json")
	} else {
		add(home, ".docker/config.json")
	}
	if dir := os.Getenv("XDG_RUNTIME_DIR"); dir != "" {
		add(dir, "containers/auth.json")
	} else {
		add("/run/containers", fmt.Sprintf("%d/auth.json", os.Getuid()))
	}
	if home != "" {
		home = filepath.Join(home, ".config")
	}
	add(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home), "containers/auth.json")
	return files
}
