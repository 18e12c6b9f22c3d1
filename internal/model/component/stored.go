package component

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"hyperpack/internal/model/flaglist"
)

// storedServer is a Server as release.json holds it, with its flags as the words of a command line.
type storedServer struct {
	*serverFields
	Flags []string `json:"flags,omitempty"`
}

type serverFields Server

// MarshalJSON writes the stored form.
func (s *Server) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedServer{(*serverFields)(s), s.Flags.Words()})
}

// UnmarshalJSON reads the stored form.
func (s *Server) UnmarshalJSON(data []byte) (err error) {
	stored := storedServer{serverFields: (*serverFields)(s)}
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	s.Flags, err = flaglist.Parse(stored.Flags)
	return err
}

var (
	namePattern     = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	quantityPattern = regexp.MustCompile(`^[0-9]{1,9}(m|Ki|Mi|Gi)?$`)
)

// CheckName refuses a name that could not be that of a file, a unit, an image and a pod alike.
func CheckName(name string) error {
	if !namePattern.MatchString(name) {
		return fmt.Errorf("the name %q is invalid: use up to 63 lower-case letters, digits and inner hyphens", name)
	}
	return nil
}

// Validate refuses a row that contradicts itself, or whose names could lead out of a folder.
func (c Component) Validate() error {
	for _, name := range c.Names() {
		if err := CheckName(name); err != nil {
			return err
		}
	}
	var err error
	switch {
	case c.Server != nil && !c.HostLink:
		err = errors.New("a server needs a link on the host, which its unit runs")
	case c.IsStaticPod() && !c.HasImage:
		err = errors.New("a static pod needs an image")
	case c.IsStaticPod() && (!quantityPattern.MatchString(c.Server.CPU) || !quantityPattern.MatchString(c.Server.Memory)):
		err = errors.New("a static pod needs requests such as 100m and 64Mi")
	default:
		return nil
	}
	return fmt.Errorf("%s: %w", c.Name, err)
}
