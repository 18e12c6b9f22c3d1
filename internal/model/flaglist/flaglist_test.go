package flaglist

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestParse(t *testing.T) {
	got, err := Parse([]string{"--cluster_dns=a=b", "-v", "2", "--bare", "--adj", "-999", "--empty", ""})
	want := List{
		{"cluster-dns", "a=b", true, []string{"--cluster_dns=a=b"}}, {"v", "2", true, []string{"-v", "2"}}, {"bare", "", false, []string{"--bare"}},
		{"adj", "-999", true, []string{"--adj", "-999"}}, {"empty", "", true, []string{"--empty", ""}},
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
	for _, words := range [][]string{{"v=2"}, {"--v=2", "3"}, {"--"}, {"---v"}, {"--v 2"}, {"--=2"}, {"--v=\x00"}, {"–v=2"}, {"--a", strings.Repeat("x", MaxSize)}} {
		if _, err := Parse(words); err == nil {
			t.Errorf("%q was accepted", words)
		}
	}
}

func TestLayer(t *testing.T) {
	for _, test := range []struct{ layers, want string }{
		{"--a=1 --b=1 | --a 2 | --c", "--b=1 --a 2 --c"},
		{"--list=1 --list=2 | --other", "--list=1 --list=2 --other"},
		{"--list=1 --list=2 | --list=3 --list=4", "--list=3 --list=4"},
		{"--a_b=1 --v=1 | --a-b=2 -v=2", "--a-b=2 -v=2"},
		{"--feature-gates=A=true,B=true | --feature-gates B=false | --feature-gates=C=true,kube:A=false", "--feature-gates=A=false,B=false,C=true"},
		{"--feature-gates= | --a", "--a"},
	} {
		var layers []List
		for layer := range strings.SplitSeq(test.layers, "|") {
			list, err := Parse(strings.Fields(layer))
			if err != nil {
				t.Fatal(err)
			}
			layers = append(layers, list)
		}
		if got := strings.Join(Layer(layers...).Words(), " "); got != test.want {
			t.Errorf("%s: got %s, want %s", test.layers, got, test.want)
		}
	}
}

func FuzzParseKeepsEveryWord(f *testing.F) {
	f.Add("--a\n1\n-v=2\n--feature-gates=A=true")
	f.Fuzz(func(t *testing.T, text string) {
		words := strings.Split(text, "\n")
		list, err := Parse(words)
		if err != nil {
			return
		}
		if !slices.Equal(list.Words(), words) {
			t.Errorf("%q became %q", words, list.Words())
		}
		if once, twice := Layer(list).Words(), Layer(list, list).Words(); !slices.Equal(once, twice) {
			t.Errorf("layered on itself, %q became %q", once, twice)
		}
	})
}
