package manifest

import (
	"fmt"

	"hyperpack/internal/model/minor"
)

// checkServed refuses an object whose API version Kubernetes 1.number no longer has.
func checkServed(object Object, number int) error {
	removal, since := minor.RemovalOf(object.APIVersion, object.Kind)
	if since == 0 || number < since {
		return nil
	}
	remedy := "remove it, and label namespaces for Pod Security admission instead"
	if removal.Successor != "" {
		remedy = "write it for " + removal.Successor + ", whose fields may differ"
	}
	return fmt.Errorf("Kubernetes has not served it as %s since 1.%d; %s", object.APIVersion, since, remedy) //nolint:staticcheck // A name.
}
