package kubeenv

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strconv"
	"strings"

	"filippo.io/age"

	"hyperpack/internal/model/envvalue"
)

// Never is the KUBE_BACKUP_SCHEDULE that turns the timer off.
const Never = "never"

// Backup holds the keys of the scheduled backups.
type Backup struct {
	// Schedule is a systemd calendar, or Never.
	Schedule, Dir string
	Keep          int
	NoVolumes     bool
	// Recipients are age's public keys, with a space between two.
	Recipients string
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

func recipients(value string) (string, error) {
	_, err := ParseRecipients(value)
	return strings.Join(envvalue.Fields(value), " "), err
}

// ReadRecipients returns the KUBE_BACKUP_RECIPIENTS of the kube-env at path, even if its other keys have faults.
func ReadRecipients(path string) (string, error) {
	data, err := ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	env, err := Parse(path, data)
	if err != nil {
		env, err = Parse(path, linesOf("KUBE_BACKUP_RECIPIENTS", data))
	}
	if err != nil {
		return "", err
	}
	return env.Backup.Recipients, nil
}

// linesOf empties each line that neither names the key nor goes on with its value, so the others keep their numbers.
// It does not use Text, which refuses a file for a bad byte in any line.
func linesOf(key string, data []byte) []byte {
	if decoded, err := decodeBOM(data); err == nil {
		data = decoded
	}
	lines, inKey := strings.Split(lineEnds.Replace(string(data)), "\n"), false
	for i, line := range lines {
		isComment := strings.HasPrefix(strings.TrimSpace(line), "#")
		if line != "" && !isComment {
			inKey = strings.Contains(strings.ToUpper(line), key) || inKey && strings.ContainsAny(line[:1], " \t-]")
		}
		if !inKey || isComment {
			lines[i] = ""
		}
	}
	return []byte(strings.Join(lines, "\n"))
}

// ParseRecipients reads one or more public keys of age. Its errors quote none, since one may be a secret key.
func ParseRecipients(value string) (all []age.Recipient, err error) {
	for i, key := range envvalue.Fields(value) {
		parsed, err := age.ParseRecipients(strings.NewReader(key))
		if strings.HasPrefix(strings.ToUpper(key), "AGE-SECRET-KEY-") {
			return nil, errors.New("that is a secret key, which must stay off this machine; give the public one, which `age-keygen -y FILE` prints")
		} else if err != nil {
			return nil, fmt.Errorf("key %d is no public key of age, or is mistyped; give what `age-keygen -y FILE` prints, which starts with age1", i+1)
		}
		all = append(all, parsed...)
	}
	// There may be none, or kinds that do not go together.
	if _, err := age.Encrypt(io.Discard, all...); err != nil {
		return nil, fmt.Errorf("%w; give keys of one kind, from `age-keygen`", err)
	}
	return all, nil
}

func optionalBoolean(value string) (*bool, error) {
	on, err := envvalue.Bool(value)
	return &on, err
}
