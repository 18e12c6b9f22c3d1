package fakenode

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
)

// ctr does what the loader asks of `ctr images`.
func (n *Node) ctr(command machine.Command) (string, error) {
	if err := (runtime{n}).answers(); err != nil {
		return "", err
	}
	args := command.Args[slices.Index(command.Args, "images")+1:]
	if args[0] == "list" || args[0] == "check" {
		names := slices.Sorted(maps.Keys(n.Images))
		return strings.Join(slices.DeleteFunc(names, func(name string) bool { return args[0] == "list" && len(args) > 2 && !n.labelled(name, args[2]) }), "\n"), nil
	}
	if err := n.Change(append([]string{"ctr"}, args...)...); err != nil {
		return "", err
	}
	switch args[0] {
	case "import":
		return "", n.importImages(command.Stdin)
	case "tag":
		n.Images[args[3]] = n.Images[fullName(args[2])]
	case "remove":
		for _, name := range args[2:] {
			delete(n.Images, name)
			maps.DeleteFunc(n.Containerd.labels, func(key, _ string) bool { return strings.HasPrefix(key, name+" ") })
		}
	case "label":
		if n.Images[args[1]] == "" {
			return "", fmt.Errorf("image %q: not found", args[1])
		}
		for _, label := range args[2:] {
			key, value, _ := strings.Cut(label, "=")
			n.Containerd.labels[args[1]+" "+key] = value
		}
	}
	return "", nil
}

// labelled applies a filter of the form labels."KEY"==VALUE,...
func (n *Node) labelled(name, filter string) bool {
	return !slices.ContainsFunc(strings.Split(filter, ","), func(term string) bool {
		key, value, _ := strings.Cut(strings.TrimPrefix(term, `labels."`), `"==`)
		return n.Containerd.labels[name+" "+key] != value
	})
}

// inUseLabel is how the fake remembers that a container has an image.
const inUseLabel = "fake.in-use"

// UseImage gives the image of this name a container, or takes that away.
func (n *Node) UseImage(name string, used bool) {
	n.Containerd.labels[fullName(name)+" "+inUseLabel] = fmt.Sprint(used)
}

func (r runtime) ImagesInUse(context.Context) (names []string, err error) {
	defer r.enter()()
	for name, id := range r.Images {
		if r.Containerd.labels[name+" "+inUseLabel] == "true" {
			names = append(names, name, id)
		}
	}
	return names, r.answers()
}

// Pinned lists the image names that the kubelet may not collect.
func (n *Node) Pinned() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(n.Images)), func(name string) bool {
		return !n.labelled(name, `labels."io.cri-containerd.pinned"==pinned`)
	})
}

func fullName(name string) string {
	if parsed, err := reference.ParseDockerRef(name); err == nil && !strings.HasPrefix(name, "sha256:") {
		return parsed.String()
	}
	return name
}

// importImages takes a docker archive, or treetest's stand-in for the images of a release on the machine.
func (n *Node) importImages(stdin io.Reader) error {
	data, err := io.ReadAll(stdin)
	if err != nil {
		return err
	}
	for _, file := range n.Glob("/usr/lib/hyperkube*/" + releaseinfo.FileName) {
		var release releaseinfo.Release
		if json.Unmarshal([]byte(n.Text(file)), &release) == nil && bytes.HasSuffix(data, []byte("tail of "+release.Tag)) {
			for _, image := range release.Platforms[0].Images {
				n.addImage(image.ID, image.Tags)
			}
			return nil
		}
	}
	files := map[string][]byte{}
	for archive := tar.NewReader(bytes.NewReader(data)); ; {
		header, err := archive.Next()
		if err != nil {
			break
		}
		files[header.Name], _ = io.ReadAll(archive)
	}
	var entries []struct {
		Config   string
		RepoTags []string
	}
	if json.Unmarshal(files["manifest.json"], &entries) != nil {
		return errors.New("ctr: unrecognized image format")
	}
	for _, entry := range entries {
		n.addImage(fmt.Sprintf("sha256:%x", sha256.Sum256(files[entry.Config])), entry.RepoTags)
	}
	return nil
}

func (n *Node) addImage(id string, names []string) {
	for _, name := range names {
		n.Images[fullName(name)] = id
	}
}
