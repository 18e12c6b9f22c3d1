// Package manifest makes the servers' static pods, and reads add-on manifests.
package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
)

// nodeCritical is the value of the priority class system-node-critical. No admission controller
// sees a static pod, so nothing else would look it up.
const nodeCritical = 2000001000

// Server describes the static pod of one server.
type Server struct {
	Component component.Component
	Image     string
	Flags     flaglist.List
	// LogFile, if set, is a file under /var/log that also gets the server's output.
	LogFile string
	// Environment holds variables, as KEY=value.
	Environment []string
	// TrustStore, if set, is the host's file of CAs, which replaces the image's.
	TrustStore string
}

// Pod returns the server's static pod.
func (s Server) Pod() *corev1.Pod {
	name, server := s.Component.Name, s.Component.Server
	container := corev1.Container{
		Name:            name,
		Image:           s.Image,
		ImagePullPolicy: corev1.PullIfNotPresent,
		Command:         s.command(),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse(server.CPU),
			corev1.ResourceMemory: resource.MustParse(server.Memory),
		}},
		SecurityContext:          securityContext(server),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if from := server.FromKubelet; from.Flag != "" && !s.Flags.Has(from.Flag) {
		container.Command = append(container.Command, fmt.Sprintf("--%s=$(%s)", from.Flag, from.Variable))
		container.Env = []corev1.EnvVar{{
			Name:      from.Variable,
			ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: from.Field}},
		}}
	}
	for _, variable := range s.Environment {
		name, value, _ := strings.Cut(variable, "=")
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: literal(value)})
	}
	if s.TrustStore != "" {
		container.Env = append(container.Env, corev1.EnvVar{Name: "SSL_CERT_FILE", Value: s.TrustStore})
	}
	s.addProbes(&container)
	var volumes []corev1.Volume
	volumes, container.VolumeMounts = s.volumes()

	tier := "node"
	if server.ControlPlane {
		tier = "control-plane"
	}
	return &corev1.Pod{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, Namespace: metav1.NamespaceSystem, Labels: map[string]string{"component": name, "tier": tier},
		},
		Spec: corev1.PodSpec{
			Containers:        []corev1.Container{container},
			HostNetwork:       true,
			Priority:          pointer[int32](nodeCritical),
			PriorityClassName: "system-node-critical",
			Volumes:           volumes,
		},
	}
}

// Encode returns the static pod as YAML.
func (s Server) Encode() ([]byte, error) {
	data, err := json.Marshal(s.Pod())
	if err != nil {
		return nil, err
	}
	return jsonToYAML(data)
}

// notYAML matches what JSON leaves unescaped, and YAML refuses or takes for a line break.
var notYAML = regexp.MustCompile(`[\x{7f}-\x{9f}\x{feff}\x{fffe}\x{ffff}]`)

// jsonToYAML escapes those first, since the library reads the JSON as YAML.
func jsonToYAML(data []byte) ([]byte, error) {
	return yaml.JSONToYAML(notYAML.ReplaceAllFunc(data, func(match []byte) []byte {
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(match)[0])
	}))
}

func (s Server) command() []string {
	var command []string
	if s.LogFile != "" {
		command = []string{"/go-runner", "--log-file=" + s.LogFile, "--also-stdout=true"}
	}
	command = append(append(command, "/usr/local/bin/"+s.Component.Name), s.Flags.Words()...)
	for i, word := range command {
		command[i] = literal(word)
	}
	return command
}

// literal escapes text for the kubelet, which expands $(NAME), and turns $$ into $ wherever it stands.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func securityContext(server *component.Server) *corev1.SecurityContext {
	if server.Privileged {
		return &corev1.SecurityContext{Privileged: pointer(true)}
	}
	capabilities := &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}
	for _, name := range server.Capabilities {
		capabilities.Add = append(capabilities.Add, corev1.Capability(name))
	}
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: pointer(false),
		Capabilities:             capabilities,
		ReadOnlyRootFilesystem:   pointer(true),
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func (s Server) addProbes(container *corev1.Container) {
	health := s.Component.Server.Health.With(s.Flags)
	if health.Port == 0 {
		return
	}
	probe := func(path string, period, failures int32) *corev1.Probe {
		port := intstr.FromInt32(int32(health.Port))
		handler := corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{
			Scheme: corev1.URIScheme(strings.ToUpper(health.Scheme)), Host: health.Host, Port: port, Path: path,
		}}
		if s.refusesProbes(health) {
			handler = corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Host: health.Host, Port: port}}
		}
		return &corev1.Probe{ProbeHandler: handler, PeriodSeconds: period, TimeoutSeconds: 15, FailureThreshold: failures}
	}
	// Fifteen minutes for a small board to start, and a restart after 80 s without an answer.
	container.StartupProbe = probe(health.Live, 2, 450)
	container.LivenessProbe = probe(health.Live, 10, 8)
	if health.Ready != "" {
		container.ReadinessProbe = probe(health.Ready, 10, 2)
	}
}

// refusesProbes reports whether the server wants credentials, which a kubelet's probe does not have.
func (s Server) refusesProbes(health component.Health) bool {
	if health.MutualTLS {
		return health.Scheme == "https"
	}
	value, _ := s.Flags.Lookup("anonymous-auth")
	anonymous, err := strconv.ParseBool(value)
	return err == nil && !anonymous
}

func pointer[T any](value T) *T { return &value }
