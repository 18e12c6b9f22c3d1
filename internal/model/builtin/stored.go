package builtin

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	settingsName = "hyperkube"
	settingsKey  = "settings.json"
	// SettingsPath is the ConfigMap that holds a cluster's Settings.
	SettingsPath = "/api/v1/namespaces/" + system + "/configmaps/" + settingsName
	// settingsFormat must not rise while nodes of earlier releases may read them: add keys instead.
	settingsFormat = 1
)

type storedSettings struct {
	Format int `json:"format"`
	Settings
}

// SettingsObjects returns the ConfigMap, and the right to read it for nodes and for those about to join.
func SettingsObjects(s Settings) []Object {
	data, _ := json.MarshalIndent(storedSettings{settingsFormat, s}, "", "  ") // Settings have nothing that JSON cannot hold.
	group := func(name string) rbacv1.Subject {
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: name}
	}
	return append(grant(system, "hyperkube-settings", []rbacv1.PolicyRule{rule("get", "", "configmaps", settingsName)},
		group("system:nodes"), group("system:bootstrappers")),
		configMap(system, settingsName, map[string]string{settingsKey: string(data)}))
}

// ReadSettings returns what the ConfigMap holds.
func ReadSettings(stored *corev1.ConfigMap) (*Settings, error) {
	var s storedSettings
	err := json.Unmarshal([]byte(stored.Data[settingsKey]), &s)
	switch {
	case err != nil:
	case s.Format != settingsFormat:
		err = fmt.Errorf("it has format %d, and this release reads format %d", s.Format, settingsFormat)
	case len(s.ServiceRanges) == 0 || len(s.PodRanges) == 0 || len(validation.IsDNS1123Subdomain(s.Domain)) > 0:
		err = errors.New("it lacks the cluster's ranges or its domain")
	default:
		return &s.Settings, nil
	}
	return nil, fmt.Errorf("the ConfigMap %s/%s: %w; "+
		"delete it, and run `hyperkube node configure` on the control-plane node", system, settingsName, err)
}
