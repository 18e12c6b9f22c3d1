package cloudinit

import (
	"bytes"
	"encoding/base64"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/mail"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"go.yaml.in/yaml/v3"

	"hyperpack/internal/model/releaseinfo"
)

const (
	folder       = "http://127.0.0.1/release"
	controlPlane = "KUBERNETES_MASTER: true\n"
)

var release = &releaseinfo.Release{
	Tag:       "v1.37.2",
	Platforms: []releaseinfo.Platform{{Arch: "amd64"}, {Arch: "arm64"}, {Arch: "s390x"}},
	Files: []releaseinfo.File{
		{Path: "hyperkube-linux-amd64.tar.zst", SHA256: "aaaa"}, {Path: "bin/linux/amd64/hyperkube", SHA256: "bbbb"},
		{Path: "hyperkube-linux-arm64.tar.zst", SHA256: "cccc"}, {Path: "bin/linux/s390x/hyperkube", SHA256: "dddd"},
	},
}

// written returns the kube-env and the script that the user data places.
func written(t *testing.T, kubeEnv string, options Options) (settings, program string) {
	t.Helper()
	data, _, err := UserData(release, []byte(kubeEnv), options)
	if err != nil {
		t.Fatal(err)
	}
	var config cloudConfig
	if err := yaml.Unmarshal(data, &config); err != nil || !bytes.HasPrefix(data, []byte("#cloud-config\n")) || slices.Max(data) > '~' {
		t.Fatalf("%v in:\n%s", err, data)
	}
	var texts []string
	for _, file := range config.WriteFiles {
		if file.Encoding == "b64" {
			decoded, _ := base64.StdEncoding.DecodeString(file.Content)
			file.Content = string(decoded)
		}
		texts = append(texts, file.Content)
	}
	return texts[0], texts[1]
}

func TestEachPlatformWithABundleGetsItsDownloads(t *testing.T) {
	_, program := written(t, controlPlane, Options{URL: folder + "/"})
	want := "x86_64)\n\tbundle=" + folder + "/hyperkube-linux-amd64.tar.zst\n\tbundle_sum=aaaa\n" +
		"\tbinary=" + folder + "/bin/linux/amd64/hyperkube\n\tbinary_sum=bbbb\n\t;;\n" +
		"aarch64)\n\tbundle=" + folder + "/hyperkube-linux-arm64.tar.zst\n\tbundle_sum=cccc\n\t;;\n*)"
	if !strings.Contains(program, want) {
		t.Errorf("the script is:\n%s", program)
	}
}

func TestABundlesOwnAddressStaysText(t *testing.T) {
	const address = folder + "/hyperkube-linux-arm64.tar.zst?a=$(id)&b='`id`';c"
	_, program := written(t, controlPlane, Options{URL: address})
	_, line, _ := strings.Cut(program, "\tbundle=")
	line, _, _ = strings.Cut(line, "\n")
	if words, err := shellquote.Split(line); err != nil || !slices.Equal(words, []string{address}) || strings.Contains(program, "$(id)") || strings.Contains(program, "x86_64") {
		t.Errorf("the script is:\n%s", program)
	}
}

func TestTheKubeEnvArrivesUnchanged(t *testing.T) {
	pieces := []string{" ", "\t", "é", "\n#", "\n\n#", ": ", "'", `"`, `\`, "{{ x }}", "---", "$HOME"}
	random := rand.New(rand.NewPCG(5, 5))
	for range 200 {
		text := controlPlane + "#"
		for range random.IntN(8) {
			text += pieces[random.IntN(len(pieces))]
		}
		if got, _ := written(t, text, Options{URL: folder}); got != text {
			t.Fatalf("%q became %q", text, got)
		}
	}
	if got, _ := written(t, "\ufeffKUBERNETES_MASTER: true\r\n", Options{URL: folder}); got != controlPlane {
		t.Errorf("a file from Windows became %q", got)
	}
}

func TestMultipartHoldsTheSameConfig(t *testing.T) {
	plain, _, _ := UserData(release, []byte(controlPlane), Options{URL: folder})
	wrapped, _, _ := UserData(release, []byte(controlPlane), Options{URL: folder, Multipart: true})
	message, err := mail.ReadMessage(bytes.NewReader(wrapped))
	if err != nil {
		t.Fatal(err)
	}
	_, parameters, _ := mime.ParseMediaType(message.Header.Get("Content-Type"))
	part, err := multipart.NewReader(message.Body, parameters["boundary"]).NextPart()
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(part); !bytes.Equal(got, plain) || !strings.HasPrefix(part.Header.Get("Content-Type"), "text/cloud-config") {
		t.Errorf("got:\n%s", wrapped)
	}
}

func TestSecretsAreAnnouncedAndNotRepeated(t *testing.T) {
	for _, test := range []struct{ kubeEnv, url, want string }{
		{controlPlane, folder, ""},
		{"KUBE_JOIN_TOKEN: hush\n", folder, "join token"},
		{controlPlane, folder + "?signature=hush", "password or query"},
	} {
		_, warnings, err := UserData(release, []byte(test.kubeEnv), Options{URL: test.url})
		said := strings.Join(warnings, "\n")
		if err != nil || !strings.Contains(said, test.want) || (said == "") != (test.want == "") || strings.Contains(said, "hush") {
			t.Errorf("want %q, got %q, %v", test.want, said, err)
		}
	}
}

func TestRefusals(t *testing.T) {
	long := controlPlane + strings.Repeat("# a comment\n", 2000)
	for want, test := range map[string]struct {
		release *releaseinfo.Release
		kubeEnv string
		options Options
	}{
		"over the limit of 16384": {release, long, Options{URL: folder}},
		"over the limit of 100;":  {release, controlPlane, Options{URL: folder, MaxSize: 100}},
		"not an address":          {release, controlPlane, Options{URL: "dist"}},
		"not named like a bundle": {release, controlPlane, Options{URL: folder + "/renamed.tar.zst"}},
		"with the bundle target":  {&releaseinfo.Release{Platforms: release.Platforms}, controlPlane, Options{URL: folder}},
		"KUBERNETES_MASTER":       {release, "KUBERNETES_MASTER: perhaps\n", Options{URL: folder}},
	} {
		if _, _, err := UserData(test.release, []byte(test.kubeEnv), test.options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
	if settings, _ := written(t, long, Options{URL: folder, MaxSize: 64 << 10}); settings != long {
		t.Error("a raised limit changed the kube-env")
	}
}
