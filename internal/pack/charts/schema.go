package charts

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	chart "helm.sh/helm/v4/pkg/chart/v2"
)

const (
	schemaURL = "file:///values.schema.json"
	// maxRequired limits required values within required values.
	maxRequired = 16
)

// checkSchemas refuses given values that break the schema of a chart or of a dependency. What is
// only missing is left to the site, and gets a stand-in in merged so that the templates can run.
func (r *rendering) checkSchemas(c *chart.Chart, merged, given map[string]any) error {
	if len(c.Schema) > 0 {
		if err := r.checkSchema(c, merged, given); err != nil {
			return err
		}
	}
	for _, inner := range c.Dependencies() {
		if values, ok := merged[inner.Name()].(map[string]any); ok {
			innerGiven, _ := given[inner.Name()].(map[string]any)
			if err := r.checkSchemas(inner, values, innerGiven); err != nil {
				return err
			}
		}
	}
	return nil
}

// Load stands in for the schemas that a chart's refers to, so that a build reads neither the network nor this machine.
func (r *rendering) Load(address string) (any, error) {
	if strings.HasPrefix(address, "urn:") {
		return true, nil
	}
	r.warnings = append(r.warnings, fmt.Sprintf("its values.schema.json refers to %s, which Helm reads at each install; "+
		"for sites with no network, copy that schema into the chart's", address))
	return nil, errOutsideSchema
}

var errOutsideSchema = errors.New("the schema is outside the chart")

func (r *rendering) checkSchema(c *chart.Chart, merged, given map[string]any) error {
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(r)
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(c.Schema))
	if err == nil {
		err = compiler.AddResource(schemaURL, document)
	}
	var schema *jsonschema.Schema
	if err == nil {
		schema, err = compiler.Compile(schemaURL)
	}
	if outside, ok := errors.AsType[*jsonschema.LoadURLError](err); ok && errors.Is(outside.Err, errOutsideSchema) {
		return nil
	} else if err != nil {
		return fmt.Errorf("the values.schema.json of %s is invalid: %w", c.Name(), err)
	}
	for round := range maxRequired {
		failure, failed := errors.AsType[*jsonschema.ValidationError](schema.Validate(merged))
		if !failed {
			break
		}
		if round == 0 {
			if wrong := blame(failure, given); len(wrong) > 0 {
				return fmt.Errorf("its values break the schema of %s:\n  %s", c.Name(), strings.Join(slices.Sorted(slices.Values(wrong)), "\n  "))
			}
		}
		if !fillRequired(compiler, failure, merged) {
			break
		}
		r.standIns = true
	}
	return nil
}

// valueAt returns the value at a place that a validation error names, or nil.
func valueAt(value any, location []string) any {
	for _, key := range location {
		fields, _ := value.(map[string]any)
		items, _ := value.([]any)
		if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(items) {
			value = items[i]
		} else {
			value = fields[key]
		}
	}
	return value
}

// blame returns the failures that lie in a given value, and that no site could fix by adding one.
func blame(failure *jsonschema.ValidationError, given map[string]any) (wrong []string) {
	value := valueAt(given, failure.InstanceLocation)
	alternatives := false
	switch what := failure.ErrorKind.(type) {
	case *kind.Required, *kind.Dependency, *kind.DependentRequired, *kind.MinProperties, *kind.Not:
		return nil
	case *kind.AdditionalProperties:
		if !slices.ContainsFunc(what.Properties, func(key string) bool { return valueAt(value, []string{key}) != nil }) {
			return nil
		}
	case *kind.AnyOf, *kind.OneOf:
		alternatives = true
	}
	for _, cause := range failure.Causes {
		found := blame(cause, given)
		if alternatives && len(found) == 0 {
			return nil
		}
		wrong = append(wrong, found...)
	}
	if items, isList := value.([]any); len(failure.Causes) == 0 && value != nil && value != "" && (!isList || len(items) > 0) {
		return []string{failure.Error()}
	}
	return wrong
}

// fillRequired gives each missing value a stand-in of its type, and reports whether there was one.
func fillRequired(compiler *jsonschema.Compiler, failure *jsonschema.ValidationError, merged map[string]any) (filled bool) {
	causes := failure.Causes
	switch what := failure.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		causes = causes[:min(len(causes), 1)]
	case *kind.Type:
		// A key with no value, as values.yaml often has for one that a site gives.
		last := len(failure.InstanceLocation) - 1
		if parent, ok := valueAt(merged, failure.InstanceLocation[:max(last, 0)]).(map[string]any); ok && last >= 0 && what.Got == "null" {
			parent[failure.InstanceLocation[last]], filled = standInOf(what.Want), true
		}
	case *kind.Required:
		parent, _ := valueAt(merged, failure.InstanceLocation).(map[string]any)
		schema, err := compiler.Compile(failure.SchemaURL)
		if err != nil || parent == nil {
			return false
		}
		for _, key := range what.Missing {
			parent[key], filled = standInFor(schema.Properties[key]), true
		}
	}
	for _, cause := range causes {
		filled = fillRequired(compiler, cause, merged) || filled
	}
	return filled
}

func standInFor(schema *jsonschema.Schema) any {
	for range maxRequired {
		switch {
		case schema == nil:
		case schema.Enum != nil && len(schema.Enum.Values) > 0:
			return schema.Enum.Values[0]
		case schema.Types != nil:
			return standInOf(schema.Types.ToStrings())
		case len(schema.Properties) > 0:
			return map[string]any{}
		default:
			schema = schema.Ref
		}
	}
	return siteValue
}

func standInOf(types []string) any {
	switch {
	case slices.Contains(types, "string"):
	case slices.Contains(types, "object"):
		return map[string]any{}
	case slices.Contains(types, "array"):
		return []any{}
	case slices.Contains(types, "integer"), slices.Contains(types, "number"):
		return float64(1)
	case slices.Contains(types, "boolean"):
		return false
	}
	return siteValue
}
