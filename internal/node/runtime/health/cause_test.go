package health

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"hyperpack/internal/testkit/fakenode"
)

func TestTheCauseComesFromTheRightRun(t *testing.T) {
	const ended = "a.service: Main process exited, code=exited, status=1/FAILURE\na.service: Failed with result 'exit-code'.\nStarting a.service - A...\n"
	for _, each := range []struct {
		log     string
		crashed bool
		want    string
	}{
		{"Error: old\n" + ended + "Error: new\n" + ended + "E0101 00:00:00.0 1 a.go:1] not yet\n", true, "Error: new"},
		{"Error: old\n" + ended + "E0101 00:00:00.0 1 a.go:1] not yet\nI0101 00:00:00.0 1 a.go:1] fine\n", false, "not yet"},
		{"Error: old\n" + ended + "I0101 00:00:00.0 1 a.go:1] fine\n", false, ""},
		{"Error: old\n" + ended + "exec format error\n" + ended, true, "exec format error"},
		{"panic: nil map\n\ngoroutine 1:\nmain.go:1\n" + ended, true, "panic: nil map"},
		{"flag provided but not defined: -x\nUsage:\n  etcd\n" + ended, true, "flag provided but not defined: -x"},
		{"", true, ""},
	} {
		if got := pick(oneRun(strings.Split(each.log, "\n"), each.crashed), each.crashed); got != each.want {
			t.Errorf("want %q, got %q of:\n%s", each.want, got, each.log)
		}
	}
}

func TestQuoteHidesSecrets(t *testing.T) {
	for line, want := range map[string]string{
		"proxy http://me:p@ss@proxy:3128/x failed":      "proxy http://[secret]@proxy:3128/x failed",
		"bad abcdef.0123456789abcdef here":              "bad abcdef.[secret] here",
		`--oidc-client-secret=hunter2 {"token":"x"}`:    `--oidc-client-secret=[secret] {"token":"[secret]"}`,
		"Authorization: Bearer abc":                     "Authorization: Bearer [secret]",
		"key " + strings.Repeat("QUJD", 30) + "==":      "key [secret]",
		"open /etc/token: no such file\x1b[2J\r\n more": "open /etc/token: no such file [2J more",
	} {
		if got := Quote(line); got != want {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func FuzzQuote(f *testing.F) {
	f.Add(strings.Repeat("é \n", 700))
	f.Fuzz(func(t *testing.T, line string) {
		if got := Quote(line); utf8.RuneCountInString(got) > maxCause+5 || strings.ContainsFunc(got, unicode.IsControl) {
			t.Errorf("%q", got)
		}
	})
}

func TestOnlyTheEndOfALongLogIsRead(t *testing.T) {
	n := fakenode.New(t)
	n.Write("/0.log", "0 stderr F Error: first\n"+strings.Repeat("0 stderr F filler\n", logBytes/10)+"0 stdout F last\n")
	if got := pick(ContainerLog(n.Machine, "/0.log"), true); got != "last" {
		t.Error(got)
	}
}

func TestProcessesAreKnownByEitherName(t *testing.T) {
	n := fakenode.New(t)
	n.Write("/proc/7/cmdline", "/usr/bin/kube-proxy\x00--v=2\x00")
	n.Write("/proc/8/cmdline", "hyperkube\x00proxy\x00--v\x003\x00")
	n.Write("/proc/9/cmdline", "/usr/bin/proxy\x00")
	n.Write("/proc/10/cmdline", "")
	// The first one's child, on its way to being iptables.
	n.Write("/proc/11/cmdline", "/usr/bin/kube-proxy\x00--v=2\x00")
	n.Write("/proc/11/stat", "11 (kube-proxy) R 7 7")
	found := Processes(n.Machine, "kube-proxy")
	if len(found) != 2 || found[1].PID != 8 {
		t.Fatal(found)
	}
	if level, _ := found[1].Flags.Lookup("v"); level != "3" {
		t.Error(found)
	}
}

func TestOnlyAComponentsLiveChildIsARunningCommand(t *testing.T) {
	n := fakenode.New(t)
	n.Write("/proc/7/cmdline", "/usr/bin/kube-proxy\x00")
	n.Write("/proc/7/stat", "7 (kube-proxy) S 1 7 7 0 -1 0 500 90 0 0")
	n.Write("/proc/8/cmdline", "iptables\x00")
	n.Write("/proc/8/stat", "8 (iptables) R 1 8")
	n.Write("/proc/9/stat", "9 (iptables) S 7 7")
	for commandLine, want := range map[string]bool{"": false, "iptables\x00": true} {
		n.Write("/proc/9/cmdline", commandLine)
		if ended, running := Commands(n.Machine, "kube-proxy"); ended != 90 || running != want {
			t.Errorf("with the child %q: %d, %t", commandLine, ended, running)
		}
	}
}
