package verify

// Units and manifests are read for what they mean, and not rendered again and compared, so that a
// release still passes under a later hyperpack that words them differently.

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/model/component"
	"hyperpack/internal/pack/compile"
	"hyperpack/internal/pack/ospackage"
)

// maxConfig is the size limit of a unit, manifest, script or pillar, whose readers take much memory.
const maxConfig = 1 << 20

func (p place) readConfig(name string) ([]byte, bool) {
	data, ok := p.read(name)
	if len(data) > maxConfig {
		p.fail(name, "it is larger than %d MiB, which is the limit for such a file", maxConfig>>20)
		return nil, false
	}
	return data, ok
}

// checkConfig checks systemd/ and manifests/.
func (p place) checkConfig() {
	var units, manifests []string
	for _, c := range p.release.Servers() {
		p.in("systemd").checkUnit(c)
		if units = append(units, c.Unit()); c.IsStaticPod() {
			p.in("manifests").checkManifest(c)
			manifests = append(manifests, c.Name+".yaml")
		}
	}
	for _, addon := range p.release.Addons {
		name := "addons/" + addon.Name + ".yaml"
		want := fmt.Sprintf("%x", sha256.Sum256([]byte(addon.Manifest)))
		if entry, ok := p.in("manifests").file(name); ok && entry.Content.SHA256 != want {
			p.in("manifests").fail(name, "it is not the add-on that the release describes")
		}
		manifests = append(manifests, name)
	}
	p.in("systemd").holdsOnly(units...)
	p.in("manifests").holdsOnly(manifests...)
}

var partOf = regexp.MustCompile(`Part of hyperkube (\S+)\.`)

// checkHeading checks the tag with which a unit or script opens.
func (p place) checkHeading(name string, text []byte) {
	if match := partOf.FindSubmatch(text); match == nil {
		p.fail(name, "it does not say which release it is part of")
	} else if string(match[1]) != p.release.Tag {
		p.fail(name, "it is part of %s, and the release is %s", match[1], p.release.Tag)
	}
}

func (p place) checkUnit(c component.Component) {
	name := c.Unit()
	data, ok := p.readConfig(name)
	if !ok {
		return
	}
	p.checkHeading(name, data)
	options, err := unit.DeserializeOptions(bytes.NewReader(data))
	if err != nil {
		p.fail(name, "it is not a unit: %v", err)
		return
	}
	var programs []string
	for _, option := range options {
		if words := strings.Fields(option.Value); option.Section == "Service" && option.Name == "ExecStart" && len(words) > 0 {
			programs = append(programs, words[0])
		}
	}
	if want := path.Join(component.BinDir, c.Name); !slices.Equal(programs, []string{want}) {
		p.fail(name, "it starts %v instead of %s", programs, want)
	}
	if p.artefact != "" {
		p.sameAs(name, "systemd/"+name)
	}
}

func (p place) checkManifest(c component.Component) {
	name := c.Name + ".yaml"
	data, ok := p.readConfig(name)
	if !ok {
		return
	}
	var pod corev1.Pod
	if err := yaml.UnmarshalStrict(data, &pod); err != nil {
		p.fail(name, "it is not a pod: %v", err)
		return
	} else if pod.Kind != "Pod" || len(pod.Spec.Containers) == 0 {
		p.fail(name, "it is not a pod with a container")
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Image != p.reference(c.Name) {
			p.fail(name, "it runs the image %s, and the release holds %s", container.Image, p.reference(c.Name))
		}
		command := container.Command
		if len(command) > 0 && command[0] == "/"+compile.GoRunner {
			command = slices.DeleteFunc(command[1:], func(word string) bool { return strings.HasPrefix(word, "-") })
		}
		if want := path.Join("/", imageBinDir, c.Name); len(command) == 0 || command[0] != want {
			p.fail(name, "it starts %v instead of %s", command[:min(len(command), 1)], want)
		}
	}
	if p.artefact != "" {
		p.sameAs(name, "manifests/"+name)
	}
}

func (p place) checkInitScripts() {
	programs := map[string]string{"hyperkube-load-images": compile.Hyperkube}
	for _, c := range p.release.Servers() {
		programs[c.Name] = c.Name
	}
	var names []string
	for name, program := range programs {
		if data, ok := p.readConfig(name); ok {
			p.checkHeading(name, data)
			if want := path.Join(component.BinDir, program); !bytes.Contains(data, []byte(want)) {
				p.fail(name, "it does not start %s", want)
			}
		}
		names = append(names, name)
	}
	p.holdsOnly(names...)
}

// checkPillar compares Salt's pillar line by line, since it is nothing but the index's values.
func (p place) checkPillar() {
	values := func(text []byte) []string {
		return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || line[0] == '#' })
	}
	if data, ok := p.readConfig(artefact.SaltPillar); ok {
		p.sameSet(artefact.SaltPillar, "the line", values(data), values(ospackage.SaltPillar(p.release)))
	}
}
