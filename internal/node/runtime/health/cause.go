package health

import (
	"cmp"
	"context"
	"io"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
)

// A usage text or a stack trace may follow the line that matters, so much of a log's end is read.
const (
	logLines = 1000
	logBytes = 256 << 10
	// maxCause bounds the line that is quoted, in characters.
	maxCause = 600
)

var (
	fatalLine = regexp.MustCompile(`^(Error: |error: |F\d{4} |panic: |fatal error: |invalid (boolean )?value |plugin/\w+: |containerd: )|` +
		`"command failed"|"level":"(fatal|panic)"|level=fatal|\[FATAL\]|flag provided but not defined|Failed at step `)
	errorLine   = regexp.MustCompile(`^E\d{4} |"level":"error"|level=error|\[ERROR\]|"err":`)
	warningLine = regexp.MustCompile(`^W\d{4} |"level":"warn"|level=warning`)
	systemdLine = regexp.MustCompile(`^(Starting|Started|Stopping|Stopped|Failed to start) \S+\.service|^\S+\.service: `)
	// runEnd is what systemd logs between two runs of a unit.
	runEnd     = regexp.MustCompile(`\.service: (Main process exited|Deactivated successfully)`)
	klogHeader = regexp.MustCompile(`^[IWEF]\d{4} [\d:.]+ +\d+ [^ \]]+\] `)
	// criHeader is what a runtime puts before each line of a container's output.
	criHeader = regexp.MustCompile(`^\S+ std(out|err) [FP] `)
	etcdNoise = regexp.MustCompile(`"(level|ts|caller)":"[^"]*",|,"stacktrace":"(\\.|[^"\\])*"`)
	secrets   = regexp.MustCompile(`(://)[^/\s]+(@)|(\b[a-z0-9]{6}\.)[a-z0-9]{16}\b|` +
		`((?i:password|passwd|secret|token)\\?"?(?:=|:\\?")\\?"?|Bearer )[^\s"\\,]+|\beyJ[\w.-]{20,}|[A-Za-z0-9+/]{100,}=*`)
)

// Cause returns the line of the server's log that best says what is wrong, and a command that shows that log.
// For a pod that has never started, the log is the kubelet's.
func (s State) Cause(ctx context.Context, m *machine.Machine) (line, command string) {
	crashed := s.Exited || s.Looping()
	if s.Unit != "" {
		return pick(oneRun(journal(ctx, m, s.Unit), crashed), crashed), "journalctl -u " + strings.TrimSuffix(s.Unit, ".service")
	}
	c := s.latest
	if crashed {
		c = s.ended
	}
	if c.Reason == "OOMKilled" {
		c.Message = "killed for lack of memory"
	}
	if lines := ContainerLog(m, c.LogPath); len(lines) > 0 {
		return cmp.Or(Quote(c.Message), pick(lines, crashed)), "tail " + path.Dir(c.LogPath) + "/*.log"
	}
	about := slices.DeleteFunc(oneRun(journal(ctx, m, component.Kubelet+".service"), false), func(line string) bool {
		return !errorLine.MatchString(line) ||
			!strings.Contains(line, "kube-system/"+s.Name+"-") && !strings.Contains(line, "/"+s.Name+".yaml") ||
			// These are about the pod's copy in the API, which it does not need.
			strings.Contains(line, "mirror pod") || strings.Contains(line, "status for pod")
	})
	return cmp.Or(Quote(c.Message), pick(about, false)), "journalctl -u " + component.Kubelet
}

func journal(ctx context.Context, m *machine.Machine, unit string) []string {
	// A log that cannot be read leaves the message without a quotation, and no worse.
	text, _ := machine.Ask(ctx, func(ctx context.Context) (string, error) { return m.Units.Log(ctx, unit, logLines) })
	return strings.Split(text, "\n")
}

// oneRun cuts from a unit's journal the last run that ended, or else the present one.
func oneRun(lines []string, ended bool) []string {
	end := lastMatch(lines, runEnd)
	if ended && end >= 0 {
		lines = lines[:end]
		end = lastMatch(lines, runEnd)
	}
	return lines[end+1:]
}

func lastMatch(lines []string, pattern *regexp.Regexp) int {
	for i, line := range slices.Backward(lines) {
		if pattern.MatchString(line) {
			return i
		}
	}
	return -1
}

// ContainerLog returns the last lines of a container's log file.
func ContainerLog(m *machine.Machine, name string) (lines []string) {
	file, err := os.Open(m.Path(name))
	if err != nil {
		return nil
	}
	defer file.Close()
	// This fails, and stays at the start, in a file that is shorter.
	_, _ = file.Seek(-logBytes, io.SeekEnd)
	data, _ := io.ReadAll(io.LimitReader(file, logBytes))
	for line := range strings.Lines(string(data)) {
		lines = append(lines, criHeader.ReplaceAllString(line, ""))
	}
	return lines
}

// pick returns the last of the most severe lines. After a crash, any last line is better than none.
func pick(lines []string, crashed bool) string {
	for _, pattern := range []*regexp.Regexp{fatalLine, errorLine, warningLine} {
		if i := lastMatch(lines, pattern); i >= 0 && (!crashed || pattern != warningLine) {
			return Quote(lines[i])
		}
	}
	for _, line := range slices.Backward(lines) {
		if crashed && strings.TrimSpace(line) != "" && !systemdLine.MatchString(line) {
			return Quote(line)
		}
	}
	return ""
}

// Redact hides passwords, tokens and whatever is long enough to be a key.
func Redact(text string) string { return secrets.ReplaceAllString(text, "$1$3$4[secret]$2") }

// Quote makes another program's words fit for a message that any user may read: one short line, with no secret.
func Quote(line string) string {
	line = etcdNoise.ReplaceAllString(klogHeader.ReplaceAllString(line, ""), "")
	line = strings.Join(strings.FieldsFunc(line, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }), " ")
	runes := []rune(Redact(line))
	if len(runes) > maxCause {
		// A wrapped error has its root at the end.
		return string(runes[:maxCause/3]) + " ... " + string(runes[len(runes)-maxCause*2/3:])
	}
	return string(runes)
}
