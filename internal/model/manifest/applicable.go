package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// maxObjectSize is the largest request that etcd takes by default.
const maxObjectSize = 3 << 19

// CheckApplicable refuses the objects that a cluster of Kubernetes 1.minor is sure to refuse, and Helm's
// hooks. It is for builds: a node must still open the releases that were built without it.
func (a *Addon) CheckApplicable(minor int) error {
	var errs []error
	for _, object := range a.Applied {
		if err := errors.Join(checkServed(object, minor), checkSize(object)); err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", object.Kind, object.Name, err))
		}
	}
	for _, object := range a.Objects() {
		if err := checkNoHook(object); err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", object.Kind, object.Name, err))
		}
	}
	return errors.Join(errs...)
}

// Objects returns the add-on's Pods, and then the rest.
func (a *Addon) Objects() []Object { return slices.Concat(a.Pods, a.Applied) }

// checkNoHook refuses what `helm template` prints for one moment of a chart's life, such as a Job that cleans up.
func checkNoHook(object Object) error {
	var head struct {
		Metadata struct{ Annotations map[string]json.RawMessage }
	}
	if err := json.Unmarshal(object.JSON, &head); err != nil {
		return err
	}
	if hook, isHook := head.Metadata.Annotations["helm.sh/hook"]; isHook {
		return fmt.Errorf("it is the Helm hook %s, but an add-on's objects are all applied at once, at install and at each upgrade; "+
			"render the chart with `helm template --no-hooks`, or remove the annotation helm.sh/hook if that is what you want", hook)
	}
	return nil
}

func checkSize(object Object) error {
	if len(object.JSON) > maxObjectSize {
		return fmt.Errorf("it has %d bytes, and a cluster stores no object over 1.5 MiB; split it", len(object.JSON))
	}
	size := 0
	switch {
	case object.APIVersion != "v1":
	case object.Kind == "ConfigMap":
		var c corev1.ConfigMap
		if err := json.Unmarshal(object.JSON, &c); err != nil {
			return err
		}
		size = total(c.Data) + total(c.BinaryData)
	case object.Kind == "Secret":
		var s corev1.Secret
		if err := json.Unmarshal(object.JSON, &s); err != nil {
			return err
		}
		size = total(s.StringData) + total(s.Data)
	}
	if size > corev1.MaxSecretSize {
		return fmt.Errorf("its data has %d bytes, and the API server allows 1 MiB; split it", size)
	}
	return nil
}

func total[Value string | []byte](data map[string]Value) (size int) {
	for _, value := range data {
		size += len(value)
	}
	return size
}
