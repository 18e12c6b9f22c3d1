package delta

import (
	"errors"
	"fmt"
)

// ErrDamaged marks a delta that is not as it was written.
var ErrDamaged = errors.New("the delta is cut short or damaged")

func (d *Delta) damaged(cause error) error {
	if d.From.ID == "" {
		return fmt.Errorf("%w: %w; fetch it again", ErrDamaged, cause)
	}
	return fmt.Errorf("%w: %w; fetch it again. It needs the release %s", ErrDamaged, cause, d.From)
}

// WrongBaseError says that a delta is for another release than the installed one.
type WrongBaseError struct {
	Needs Base
	Has   string
}

func (e *WrongBaseError) Error() string {
	return fmt.Sprintf("this delta needs the release %s, but %s is installed; "+
		"install that release first, or ask for a delta from this one or for the whole release", e.Needs, e.Has)
}

// DamagedBaseError says that a file which a delta reads is not as it was installed.
type DamagedBaseError struct {
	Needs Base
	Path  string
	Err   error
}

func (e *DamagedBaseError) Error() string {
	return fmt.Sprintf("this delta needs the release %s, whose installed file %s is damaged: %v; "+
		"install that release again, or the whole new release", e.Needs, e.Path, e.Err)
}

func (e *DamagedBaseError) Unwrap() error { return e.Err }
