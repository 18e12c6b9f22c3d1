package upgrade

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"hyperpack/internal/node/product/values"
)

// valuesFlags returns the flags that hand a site's values to set-up, which reads them more than once. They name files
// in this process's memory, which outlast an exec and leave nothing behind after a kill.
func valuesFlags(given values.Set) (flags []string, err error) {
	for _, chart := range given.Charts() {
		fd, err := unix.MemfdCreate("values", 0)
		if err == nil {
			err = os.WriteFile(fmt.Sprint("/proc/self/fd/", fd), given[chart].Text, 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("--values for %s: %w", chart, err)
		}
		flags = append(flags, fmt.Sprintf("--values=%s=/proc/%d/fd/%d", chart, os.Getpid(), fd))
	}
	return flags, nil
}
