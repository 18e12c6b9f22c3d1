package kubeadm

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/render"
)

// Hardening brings what kubeadm made from an earlier release's configuration up to today's.
type Hardening struct {
	// HidePassword leaves a proxy's password to render.ProxyFile. VerifyKubelets is for the API server.
	HidePassword, VerifyKubelets bool
}

// shownEnv returns the variables with the password hidden, and with those that this adds.
func (h Hardening) shownEnv(env []corev1.EnvVar) []corev1.EnvVar {
	if !h.HidePassword {
		return env
	}
	var texts []string
	for _, variable := range env {
		texts = append(texts, variable.Name+"="+variable.Value)
	}
	shown := slices.Clone(env)
	for i, text := range render.PodEnvironment(texts) {
		name, value, _ := strings.Cut(text, "=")
		if i == len(shown) {
			shown = append(shown, corev1.EnvVar{Name: name})
		}
		shown[i].Value = value
	}
	return shown
}

func sameValues(a, b []corev1.EnvVar) bool {
	return slices.EqualFunc(a, b, func(a, b corev1.EnvVar) bool { return a.Value == b.Value })
}

// Manifest returns the text of a server's static pod, which is as it was if nothing needs to change.
func (h Hardening) Manifest(text string) (string, error) {
	var pod corev1.Pod
	if err := yaml.Unmarshal([]byte(text), &pod); err != nil || len(pod.Spec.Containers) == 0 {
		return text, err
	}
	c := &pod.Spec.Containers[0]
	env := h.shownEnv(c.Env)
	addFlag := h.VerifyKubelets && c.Name == component.APIServer && !slices.ContainsFunc(slices.Concat(c.Command, c.Args),
		func(word string) bool { return strings.HasPrefix(word, "--"+render.VerifyKubeletsFlag) })
	if !addFlag && sameValues(env, c.Env) {
		return text, nil
	}
	if c.Env = env; addFlag {
		c.Command = append(c.Command, "--"+render.VerifyKubeletsFlag+"="+component.CAFile)
	}
	data, err := yaml.Marshal(pod)
	return string(data), err
}

// ClusterConfiguration does the same for the text that kubeadm stores in the cluster, and makes those pods from.
func (h Hardening) ClusterConfiguration(text string) (string, error) {
	// The fields that we do not know are kept as they are.
	var config map[string]json.RawMessage
	if err := yaml.Unmarshal([]byte(text), &config); err != nil {
		return text, err
	}
	changed := false
	for _, key := range []string{"apiServer", "controllerManager"} {
		var fields map[string]json.RawMessage
		var known struct {
			ExtraArgs []arg           `json:"extraArgs"`
			ExtraEnvs []corev1.EnvVar `json:"extraEnvs"`
		}
		if json.Unmarshal(config[key], &fields) != nil || json.Unmarshal(config[key], &known) != nil || fields == nil {
			continue
		}
		// These types have nothing that JSON cannot hold.
		if env := h.shownEnv(known.ExtraEnvs); !sameValues(env, known.ExtraEnvs) {
			fields["extraEnvs"], _ = json.Marshal(env)
			changed = true
		}
		if h.VerifyKubelets && key == "apiServer" &&
			!slices.ContainsFunc(known.ExtraArgs, func(flag arg) bool { return flag.Name == render.VerifyKubeletsFlag }) {
			fields["extraArgs"], _ = json.Marshal(append(known.ExtraArgs, arg{render.VerifyKubeletsFlag, component.CAFile}))
			changed = true
		}
		config[key], _ = json.Marshal(fields)
	}
	if !changed {
		return text, nil
	}
	data, err := yaml.Marshal(config)
	return string(data), err
}
