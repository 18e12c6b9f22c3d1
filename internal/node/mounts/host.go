package mounts

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"hyperpack/internal/lib/unitfile"
	"hyperpack/internal/node/machine"
)

// mounted lists the mount points, but for the root, and for folders that are bound onto themselves.
// The kubelet and Docker do that to theirs, and only once they run.
func mounted(m *machine.Machine) (points []string) {
	all, _ := m.Mounts()
	byID := map[int]*mountinfo.Info{}
	for _, mount := range all {
		byID[mount.ID] = mount
	}
	for _, mount := range all {
		parent := byID[mount.Parent]
		ontoItself := parent != nil && parent.Major == mount.Major && parent.Minor == mount.Minor &&
			mount.Root == path.Join(parent.Root, strings.TrimPrefix(mount.Mountpoint, parent.Mountpoint))
		if mount.Mountpoint != "/" && !ontoItself {
			points = append(points, mount.Mountpoint)
		}
	}
	return points
}

// pending lists what the host is set to mount at boot, by /etc/fstab or by a mount unit, and has not.
func pending(m *machine.Machine, now []string) []string {
	points := fstabPoints(m.Text("/etc/fstab"))
	for _, links := range []string{"wants", "requires"} {
		for _, unit := range m.Glob("/etc/systemd/system/*.target." + links + "/*.mount") {
			settings, _ := unitfile.ParseUnit(m.Text(unit))
			for _, setting := range settings {
				if setting.Key == "Where" && path.IsAbs(setting.Value) {
					points = append(points, path.Clean(setting.Value))
				}
			}
		}
	}
	isThere := func(point string) bool { return point == "/" || slices.Contains(now, point) }
	// Those that are mounted are not looked at, since one may be a server that does not answer.
	points = slices.DeleteFunc(points, isThere)
	for i, point := range points {
		points[i] = resolve(m, point)
	}
	return slices.DeleteFunc(points, isThere)
}

var octalEscape = regexp.MustCompile(`\\[0-3][0-7]{2}`)

func fstabPoints(fstab string) (points []string) {
	for line := range strings.Lines(fstab) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") || !path.IsAbs(fields[1]) {
			continue
		}
		// A folder that is bound onto itself only gets other options.
		if path.Clean(fields[0]) == path.Clean(fields[1]) || len(fields) > 3 && slices.Contains(strings.Split(fields[3], ","), "noauto") {
			continue
		}
		points = append(points, path.Clean(octalEscape.ReplaceAllStringFunc(fields[1], func(escape string) string {
			code, _ := strconv.ParseUint(escape[1:], 8, 8)
			return string([]byte{byte(code)})
		})))
	}
	return points
}

// deepest returns the one of the mount points that holds a path, or "".
func deepest(points []string, name string) (found string) {
	for _, point := range points {
		if strings.HasPrefix(name+"/", point+"/") && len(point) > len(found) {
			found = point
		}
	}
	return found
}

// resolve follows the links in a path, also one that leads nowhere while a disk is missing.
func resolve(m *machine.Machine, name string) string {
	const mostLinks = 40
	done, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(done, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(m.Path(next))
		if err != nil || links == mostLinks {
			done = next
			continue
		}
		if links++; filepath.IsAbs(target) {
			done = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return done
}
