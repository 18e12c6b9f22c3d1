// Package flagtest makes the awkward arguments with which quoting is tested.
package flagtest

import (
	"math/rand/v2"
	"strings"
)

// Awkward returns text that means something to systemd, a shell, YAML or the kubelet.
func Awkward() []string {
	return []string{
		"", " ", "two words", " padded ", "\t", `"`, `'`, `"quoted"`, `it's`, `\`, `\\`, `a\`, `\n`, `\"`, `\x41`,
		"$", "$$", "$HOME", "${HOME}", "$(NODE_NAME)", "$$(NODE_NAME)", "`id`", "%", "%%", "%H", "100%n", ";", `\;`, "a;b", "#", " # c", "*", "~", "|", "&",
		"żółć", "日本語", "😀", "\u00a0", "\u0085", "\u2028", "\ufeff", "\x01", "\x7f", "\r", "\n", "\\\n", "\n#", "\nExecStartPre=/bin/false\n[Service]\n", "\nDAEMON_ARGS=--injected\n",
		"true", "null", "0x10", "1e3", ": ", "- ", "{a: b}", "=",
	}
}

// Random returns count words, each joined from up to four of Awkward's.
func Random(random *rand.Rand, count int) []string {
	pieces := append(Awkward(), "a", "--flag=", "/path")
	words := make([]string, count)
	for i := range words {
		var word strings.Builder
		for range random.IntN(5) {
			word.WriteString(pieces[random.IntN(len(pieces))])
		}
		words[i] = word.String()
	}
	return words
}
