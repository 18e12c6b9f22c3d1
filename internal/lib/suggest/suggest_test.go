package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"proxy", "kubelet", "kubectl"}
	for typed, want := range map[string]string{
		"porxy":   `did you mean "proxy"?`,
		"KUBELET": `did you mean "kubelet"?`,
		"kubctl":  `did you mean "kubectl"?`,
		"nginx":   "use one of: proxy, kubelet, kubectl",
	} {
		if got := Hint(typed, known); got != want {
			t.Errorf("Hint(%q) = %q, want %q", typed, got, want)
		}
	}
}
