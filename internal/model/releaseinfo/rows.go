package releaseinfo

import (
	"fmt"
	"slices"

	"hyperpack/internal/model/component"
)

// Has reports whether the release holds a component.
func (r *Release) Has(name string) bool { return slices.Contains(r.Components, name) }

// Rows returns the rows of the release's components. One that carries none has the built-in ones.
func (r *Release) Rows() []component.Component {
	rows := slices.Clone(r.Table)
	if len(rows) == 0 {
		rows = component.All()
	}
	return slices.DeleteFunc(rows, func(c component.Component) bool { return !r.Has(c.Name) })
}

// Servers returns those of Rows that run as services.
func (r *Release) Servers() []component.Component {
	return slices.DeleteFunc(r.Rows(), func(c component.Component) bool { return c.Server == nil })
}

// Row returns the row of the release's component with this full name.
func (r *Release) Row(name string) (component.Component, bool) {
	for _, c := range r.Rows() {
		if c.Name == name {
			return c, true
		}
	}
	return component.Component{}, false
}

func (r *Release) checkTable() error {
	seen := map[string]bool{}
	for _, c := range r.Table {
		if err := c.Validate(); err != nil {
			return fmt.Errorf("its table of components is damaged: %w", err)
		}
		if seen[c.Name] {
			return fmt.Errorf("its table of components has %s twice", c.Name)
		}
		seen[c.Name] = true
	}
	return nil
}
