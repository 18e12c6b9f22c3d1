package manifest

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// IsSecret reports whether the object is a Secret.
func (o Object) IsSecret() bool { return o.APIVersion == "v1" && o.Kind == "Secret" }

// SecretValues returns each value of a Secret in the forms in which a message could quote it: plain, and in base64.
func (o Object) SecretValues() (values []string) {
	var secret struct{ Data, StringData map[string]json.RawMessage }
	if !o.IsSecret() {
		return nil
	}
	_ = json.Unmarshal(o.JSON, &secret) // Whatever does decode is still to be hidden.
	for _, data := range []map[string]json.RawMessage{secret.Data, secret.StringData} {
		for _, raw := range data {
			// A number where a string belongs is the very value that an error quotes.
			value := string(raw)
			_ = json.Unmarshal(raw, &value)
			if value == "" || value == "null" {
				continue
			}
			values = append(values, value, base64.StdEncoding.EncodeToString([]byte(value)))
			if plain, err := base64.StdEncoding.DecodeString(value); err == nil {
				values = append(values, string(plain))
			}
		}
	}
	return values
}

// shortestHidden keeps a value such as "true" or "admin" from being struck out wherever the word occurs.
const shortestHidden = 6

// HideSecrets returns the text without the values of the Secrets among the objects.
func HideSecrets(text string, objects []Object) string {
	for _, object := range objects {
		for _, value := range object.SecretValues() {
			if value = strings.TrimSpace(value); len(value) >= shortestHidden {
				text = strings.ReplaceAll(text, value, "[secret]")
			}
		}
	}
	return text
}
