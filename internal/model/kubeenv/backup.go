package kubeenv

import (
	"regexp"
	"strconv"
	"strings"

	"hyperpack/internal/model/envvalue"
)

// Never is the KUBE_BACKUP_SCHEDULE that turns the timer off.
const Never = "never"

// Backup holds the keys of the scheduled backups.
type Backup struct {
	// Schedule is a systemd calendar, or Never.
	Schedule, Dir string
	Keep          int
}

// calendarText is all that a calendar is written with, none of which means anything to a unit file.
var calendarText = regexp.MustCompile(`^[A-Za-z0-9*][A-Za-z0-9 *,.:/~+_-]{0,200}$`)

// schedule leaves the grammar to systemd, which set-up asks.
func schedule(value string) (string, error) {
	if on, err := envvalue.Bool(value); strings.EqualFold(value, Never) || err == nil && !on {
		return Never, nil
	}
	if !calendarText.MatchString(value) {
		return "", envvalue.Invalid(value, "a systemd calendar such as `daily` or `*-*-* 03:00`, or `never`")
	}
	return value, nil
}

func keepCount(value string) (int, error) {
	count, err := strconv.Atoi(value)
	if err != nil || count < 1 {
		return 0, envvalue.Invalid(value, "a number of files, 1 or more")
	}
	return count, nil
}

func optionalBoolean(value string) (*bool, error) {
	on, err := envvalue.Bool(value)
	return &on, err
}
