package images

import (
	"cmp"
	"fmt"
	"strings"
)

// alsoRuns gives the 32-bit architecture whose images containerd runs on a 64-bit one.
var alsoRuns = map[string]string{"amd64": "386", "arm64": "arm"}

// otherNames are those of the kernel, which containerd takes for Go's.
var otherNames = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i386": "386"}

// checkPlatform refuses an image whose config names a platform that this machine cannot run.
func (d documents) checkPlatform(config, arch string) error {
	var stated struct{ OS, Architecture string }
	if err := d.decode(config, &stated); err != nil {
		return err
	}
	system, processor := cmp.Or(strings.ToLower(stated.OS), "linux"), cmp.Or(strings.ToLower(stated.Architecture), arch)
	if processor = cmp.Or(otherNames[processor], processor); system != "linux" || processor != arch && processor != alsoRuns[arch] {
		return wrongPlatform([]string{system + "/" + processor}, arch)
	}
	return nil
}

// platforms lists those of an index's images.
func (m manifest) platforms() (names []string) {
	for _, child := range m.Manifests {
		if on := child.Platform; on != nil && child.mayBeImage() {
			names = append(names, on.OS+"/"+on.Architecture)
		}
	}
	return names
}

func wrongPlatform(has []string, arch string) error {
	if len(has) == 0 {
		return fmt.Errorf("it holds no image for linux/%s", arch)
	}
	return fmt.Errorf("it holds an image for %s, and this machine is linux/%s; build or pull it with `--platform linux/%[2]s`, and save it again",
		strings.Join(has, " and "), arch)
}
