package bundle

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"hyperpack/internal/model/delta"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
)

// named makes a file from "VERSION" or "BASE>VERSION", after "arm:" for the other architecture. After a version, "#" tells builds apart.
func named(text string) Opened {
	rest, other := strings.CutPrefix(text, "arm:")
	arch := map[bool]string{false: "amd64", true: "arm64"}[other]
	describe := func(build string) installtree.Description {
		version, _, _ := strings.Cut(build, "#")
		return installtree.Description{ID: arch + build, Release: &releaseinfo.Release{
			Tag: "v1.37.2", Product: &releaseinfo.Product{Name: "shop", Version: version}, Platforms: []releaseinfo.Platform{{Arch: arch}},
		}}
	}
	file := Opened{Bundle: &Bundle{Description: describe(rest)}, Source: Source{Location: text}}
	if from, to, isDelta := strings.Cut(rest, ">"); isDelta {
		base := describe(from)
		file.Description, file.Delta = describe(to), &delta.Delta{Header: delta.Header{From: delta.Base{ID: base.ID, Name: base.Release.Name()}}}
	}
	return file
}

func TestFilesInAnyOrderMakeTheSameChain(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, each := range []struct{ installed, files, want string }{
		{"", "1 1>2 2>3", "[1][1>2][2>3]"},
		{"1", "10 9 2.1 2", "[2][2.1][9][10]"},
		{"1", "2.0.0 2.0.0-rc.1", "[2.0.0-rc.1][2.0.0]"},
		{"2 1", "1 1>2 2>3", "[1>2][2>3]"},
		{"3", "2 4 5", "[4][5]"},
		{"3", "2", "[2]"},
		{"3", "3>2 2>1", "[3>2][2>1]"},
		{"1", "1>2 2 2 1>3 2>3", "[2][2>3]"},
		{"1", "1>2 1>3", "[1>2][1>3]"},
		{"2", "1>3 2>3 arm:1>3 arm:2>3", "[2>3 arm:2>3]"},
		{"1", "1>2 arm:2 3 arm:2>3", "[1>2 arm:2][3 arm:2>3]"},
		{"1", "1>1#b 1#b>1#c", "[1>1#b][1#b>1#c]"},
		{"1", "1>2 3>4", "3>4 needs shop 3"},
		{"1", "1>2 2>3 1>4", "1>4 needs shop 1"},
		{"1", "1>2 2>1", "in a circle"},
		{"1", "2#a 2#b", "cannot tell which comes first"},
		{"1", "2.1 2.1-beta", "cannot tell which comes first"},
		{"1", "2 3 arm:3", "one for each architecture"},
		{"4", "1>2 2>3", "newer than all"},
	} {
		var installed []*installtree.Description
		for _, text := range strings.Fields(each.installed) {
			installed = append(installed, &named(text).Description)
		}
		for range 10 {
			var files []Opened
			for _, text := range strings.Fields(each.files) {
				files = append(files, named(text))
			}
			random.Shuffle(len(files), func(i, j int) { files[i], files[j] = files[j], files[i] })
			for i := range files {
				files[i].Source.Remembered = true
			}
			steps, err := Chain(t.Context(), files, "amd64", installed)
			var got string
			for _, step := range steps {
				var names []string
				for _, file := range step.Files {
					names = append(names, file.Source.Location)
				}
				got += fmt.Sprint(names)
			}
			if got != each.want && (err == nil || !strings.Contains(err.Error(), each.want)) {
				t.Fatalf("%+v: got %s, %v", each, got, err)
			}
		}
	}
}
