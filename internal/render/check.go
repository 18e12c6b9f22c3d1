package render

import (
	"hyperpack/internal/index"
	"hyperpack/internal/kubeenv"
)

func checkKubeEnv(_ *index.Release, env *kubeenv.Env) ([]string, error) {
	var warnings []string
	if env.Args["kube-proxy"].Has("config") {
		warnings = append(warnings, "with --config, kube-proxy ignores most flags")
	}
	return warnings, nil
}
