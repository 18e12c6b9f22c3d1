package flagcheck

import (
	"cmp"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var numberType = regexp.MustCompile(`^(int|uint|float)(8|16|32|64)?$`)

// wanted returns what a flag of this pflag type takes, or "" if the value will do. It parses as pflag
// does. Types that a component defines for itself are left to the component.
func wanted(kind, value string) string {
	if element, ok := strings.CutSuffix(kind, "Slice"); ok {
		for item := range strings.SplitSeq(value, ",") {
			// Alone among the numbers, these are always decimal.
			if element == "int" {
				if _, err := strconv.Atoi(item); err != nil {
					return "a list of whole numbers with commas between"
				}
			} else if want := wanted(element, item); want != "" {
				return "a list with commas between, each item " + want
			}
		}
		return ""
	}
	var err error
	var want string
	switch number := numberType.FindStringSubmatch(kind); {
	case kind == "bool":
		_, err = strconv.ParseBool(value)
		want = "true or false"
	case kind == "duration":
		_, err = time.ParseDuration(value)
		want = "a duration with a unit, such as 30s or 1h15m"
	case kind == "Level":
		_, err = strconv.ParseUint(value, 10, 31)
		want = "a log level such as 2"
	case kind == "ip" && value != "" && net.ParseIP(strings.TrimSpace(value)) == nil:
		return "an IP address"
	case number != nil:
		bits, _ := strconv.Atoi(cmp.Or(number[2], "64"))
		switch number[1] {
		case "int":
			_, err = strconv.ParseInt(value, 0, bits)
			want = fmt.Sprintf("a whole number of at most %d bits", bits)
		case "uint":
			_, err = strconv.ParseUint(value, 0, bits)
			want = fmt.Sprintf("a whole number from 0 up, of at most %d bits", bits)
		default:
			_, err = strconv.ParseFloat(value, bits)
			want = "a number"
		}
	}
	if err == nil {
		return ""
	}
	return want
}
