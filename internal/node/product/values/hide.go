package values

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// shortestHidden keeps a value such as 80 or "on" from being struck out of every message.
	shortestHidden = 4
	// A value shorter than shortestInWord is hidden only where it is a word of its own.
	shortestInWord = 8
)

// Hider returns a function that replaces each of these values in a text by the name of its key.
// It also knows them line by line, quoted, escaped for a URL, and in base64.
func Hider(all ...Values) func(string) string {
	keys := map[string]string{}
	for _, v := range all {
		for value, key := range v.scalars {
			for _, form := range formsOf(value) {
				if form = strings.TrimSpace(form); len(form) >= shortestHidden {
					keys[form] = key
				}
			}
		}
	}
	// Each is listed under its first bytes, the longest first, so that a text is read only once.
	byPrefix := map[string][]string{}
	for _, form := range slices.SortedFunc(maps.Keys(keys), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		byPrefix[form[:shortestHidden]] = append(byPrefix[form[:shortestHidden]], form)
	}
	return func(text string) string {
		var hidden strings.Builder
		for at := 0; at < len(text); {
			forms := byPrefix[text[at:min(at+shortestHidden, len(text))]]
			if i := slices.IndexFunc(forms, func(form string) bool { return standsAt(text, at, form) }); i >= 0 {
				hidden.WriteString("[value of " + keys[forms[i]] + "]")
				at += len(forms[i])
			} else {
				hidden.WriteByte(text[at])
				at++
			}
		}
		return hidden.String()
	}
}

func formsOf(value string) []string {
	if len(value) < shortestHidden {
		return nil
	}
	quoted := strconv.Quote(value)
	inJSON, _ := json.Marshal(value) // A string always encodes.
	return append(strings.Split(value, "\n"), value, quoted[1:len(quoted)-1], string(inJSON[1:len(inJSON)-1]),
		url.QueryEscape(value), base64.StdEncoding.EncodeToString([]byte(value)))
}

func standsAt(text string, at int, form string) bool {
	rest, found := strings.CutPrefix(text[at:], form)
	if !found || len(form) >= shortestInWord {
		return found
	}
	before, _ := utf8.DecodeLastRuneInString(text[:at])
	after, _ := utf8.DecodeRuneInString(rest)
	inWord := func(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	return !inWord(before) && !inWord(after)
}

// Without returns the values for a Hider that leaves alone those that the other has too.
func (v Values) Without(other Values) Values {
	v.scalars = maps.Clone(v.scalars)
	maps.DeleteFunc(v.scalars, func(value, key string) bool { return other.scalars[value] == key })
	return v
}
