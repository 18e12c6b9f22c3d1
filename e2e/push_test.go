//go:build e2e

package e2e

import (
	"bufio"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"hyperpack/internal/model/artefact"
	"hyperpack/internal/testkit/registrytest"
	"hyperpack/internal/tools/push"
)

// privateRegistry is Debian's docker-registry on loopback, with TLS and a password.
type privateRegistry struct {
	host, certDir, caFile, authFile string
	// front has the same certificate, and passes on to the registry what its fault lets through.
	front *registrytest.Server
	proxy *httputil.ReverseProxy
}

func startPrivateRegistry(t *testing.T) *privateRegistry {
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		return filepath.Join(dir, name)
	}
	r := &privateRegistry{front: registrytest.NewTLS(t), certDir: dir}
	key, err := x509.MarshalPKCS8PrivateKey(r.front.TLS.Certificates[0].PrivateKey)
	must(t, err)
	r.caFile = write("ca.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: r.front.Certificate().Raw}))
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", write("config.yml", fmt.Appendf(nil, `
version: 0.1
log: {level: info, accesslog: {disabled: true}}
storage: {filesystem: {rootdirectory: %q}}
http: {addr: "127.0.0.1:0", tls: {certificate: %q, key: %q}}
auth: {htpasswd: {realm: test, path: %q}}
`, filepath.Join(dir, "storage"), r.caFile, write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		write("htpasswd", []byte(run(t, "htpasswd", "-nbB", "engineer", "open sesame"))))))
	logs, err := server.StderrPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	var said string
	for lines := bufio.NewScanner(logs); r.host == ""; said += lines.Text() + "\n" {
		if !lines.Scan() {
			t.Fatalf("docker-registry did not start:\n%s", said)
		} else if match := regexp.MustCompile(`listening on ([\d.:]+)`).FindStringSubmatch(lines.Text()); match != nil {
			r.host = match[1]
		}
	}
	go func() { _, _ = io.Copy(io.Discard, logs) }()

	r.proxy = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "https", Host: r.host})
	r.proxy.Transport, r.proxy.ErrorLog = r.front.Client().Transport, log.New(io.Discard, "", 0)
	login := base64.StdEncoding.EncodeToString([]byte("engineer:open sesame"))
	r.authFile = write("config.json", fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}, %q: {"auth": %[2]q}}}`, r.host, login, r.front.Host))
	// Nothing of the machine's own logins takes part.
	for _, variable := range []string{"XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "DOCKER_CONFIG"} {
		t.Setenv(variable, t.TempDir())
	}
	t.Setenv("REGISTRY_AUTH_FILE", "")
	return r
}

// behind puts a fault between the front's clients and the registry.
func (r *privateRegistry) behind(fault registrytest.Fault) {
	r.front.SetFault(func(w http.ResponseWriter, request *http.Request, _ http.Handler) bool {
		if !fault(w, request, r.proxy) {
			r.proxy.ServeHTTP(w, request)
		}
		return true
	})
}

func (r *privateRegistry) push(t *testing.T, release, to string, more ...string) (result push.Result) {
	t.Helper()
	args := append([]string{"push", release, "--registry", to, "--ca-file", r.caFile, "--json"}, more...)
	must(t, json.Unmarshal([]byte(run(t, hyperpack(t), args...)), &result))
	return result
}

// wantPulledBack has skopeo copy every tag, which checks each blob, and compares the digests with the release's.
func (r *privateRegistry) wantPulledBack(t *testing.T, release, path string, result push.Result) {
	t.Helper()
	described, err := readRelease(t, release).Platform(runtime.GOARCH)
	must(t, err)
	if len(result.Tags) != len(described.Images) {
		t.Fatalf("%d tags were pushed for %d images", len(result.Tags), len(described.Images))
	}
	layout := t.TempDir()
	for i, img := range described.Images {
		_, tag, _ := strings.Cut(img.Tags[0], ":")
		run(t, "skopeo", "--insecure-policy", "copy", "--all", "--preserve-digests", "--src-cert-dir", r.certDir, "--src-authfile", r.authFile,
			"docker://"+r.host+path+"/"+img.Name+":"+tag, "oci:"+layout+":"+img.Name)
		pulled := run(t, "skopeo", "inspect", "--raw", "oci:"+layout+":"+img.Name)
		built := run(t, "skopeo", "inspect", "--raw", "oci:"+filepath.Join(release, "oci")+":"+img.Tags[0])
		if pulled != built || digest.FromString(pulled) != result.Tags[i].Digest || !strings.Contains(pulled, img.Digest) {
			t.Errorf("%s was pushed as %s and built as\n%s\nbut skopeo got\n%s", img.Name, result.Tags[i].Digest, built, pulled)
		}
	}
}

// referrer has go-containerregistry fetch the one document of a type that refers to a subject, into a file.
func (r *privateRegistry) referrer(t *testing.T, tag push.Tag, subject digest.Digest, artifactType string) string {
	t.Helper()
	parsed, err := name.NewTag(tag.Reference)
	must(t, err)
	repo := parsed.Context()
	options := []remote.Option{remote.WithTransport(r.front.Client().Transport), remote.WithAuthFromKeychain(authn.DefaultKeychain)}
	index, err := remote.Referrers(repo.Digest(subject.String()), append(options, remote.WithFilter("artifactType", artifactType))...)
	must(t, err)
	listed, err := index.IndexManifest()
	if err != nil || len(listed.Manifests) != 1 {
		t.Fatalf("%s has the referrers %+v: %v", subject, listed, err)
	}
	artifact, err := remote.Image(repo.Digest(listed.Manifests[0].Digest.String()), options...)
	must(t, err)
	layers, err := artifact.Layers()
	must(t, err)
	content, err := layers[0].Compressed()
	must(t, err)
	defer content.Close()
	data, err := io.ReadAll(content)
	must(t, err)
	file := filepath.Join(t.TempDir(), "document.json")
	must(t, os.WriteFile(file, data, 0o644))
	return file
}

// hyperpackFails requires exit status 1, and returns stdout and stderr.
func hyperpackFails(t *testing.T, args ...string) (stdout, stderr string) {
	t.Helper()
	var messages strings.Builder
	command := exec.Command(hyperpack(t), args...)
	command.Stderr = &messages
	output, err := command.Output()
	if command.ProcessState.ExitCode() != 1 {
		t.Fatalf("hyperpack %s: %v, want exit status 1\n%s%s", strings.Join(args, " "), err, output, &messages)
	}
	return string(output), messages.String()
}

func TestPushToAPrivateRegistry(t *testing.T) {
	release := dist(t)
	r := startPrivateRegistry(t)
	refused := func(want string, args ...string) {
		t.Helper()
		if _, stderr := hyperpackFails(t, append([]string{"push", "--registry", r.host + "/k8s"}, args...)...); !strings.Contains(stderr, want) {
			t.Errorf("the refusal does not say %q:\n%s", want, stderr)
		}
	}
	refused("--ca-file", release)
	refused("docker login "+r.host, release, "--ca-file", r.caFile)

	t.Setenv("DOCKER_CONFIG", filepath.Dir(r.authFile))
	first := r.push(t, release, r.host+"/k8s")
	r.wantPulledBack(t, release, "/k8s", first)
	// Three layers, and a config for each image.
	if first.Uploaded != 3+len(first.Tags) || first.Mounted == 0 {
		t.Errorf("shared layers were not sent once: %+v", first)
	}

	t.Run("another client finds the referrers", func(t *testing.T) {
		private, public := newKey(t)
		signed := repack(t, "", "--only", "oci,sbom", "--sign-key", private)
		proxy := r.push(t, signed, r.host+"/signed").Tags[3]
		got := r.referrer(t, proxy, proxy.Manifests["linux/"+runtime.GOARCH], "application/spdx+json")
		run(t, "cmp", got, filepath.Join(signed, artefact.SBOM("kube-proxy", runtime.GOARCH)))
		bundle := r.referrer(t, proxy, proxy.Digest, "application/vnd.dev.sigstore.bundle.v0.3+json")
		offline(t, cosignAttests(public, "--bundle", bundle, "--digestAlg", "sha256", "--digest", proxy.Digest.Encoded())...)
	})

	t.Run("a second push writes nothing", func(t *testing.T) {
		var reads, writes atomic.Int64
		r.behind(func(_ http.ResponseWriter, request *http.Request, _ http.Handler) bool {
			if request.Method == http.MethodGet || request.Method == http.MethodHead {
				reads.Add(1)
			} else {
				writes.Add(1)
			}
			return false
		})
		if second := r.push(t, release, r.front.Host+"/k8s"); reads.Load() == 0 || writes.Load() > 0 || second.Uploaded > 0 {
			t.Errorf("it made %d reads and %d writes: %+v", reads.Load(), writes.Load(), second)
		}
	})

	t.Run("429, 503 and cut connections, with Podman's login", func(t *testing.T) {
		t.Setenv("DOCKER_CONFIG", t.TempDir())
		run(t, "skopeo", "login", "--cert-dir", r.certDir, "--username", "engineer", "--password", "open sesame",
			"--authfile", filepath.Join(os.Getenv("XDG_RUNTIME_DIR"), "containers/auth.json"), r.front.Host)
		flaky, seen := registrytest.Flaky()
		var bigCut atomic.Bool
		r.behind(func(w http.ResponseWriter, request *http.Request, next http.Handler) bool {
			// The registry itself gets half of a large layer.
			if request.ContentLength > 1<<20 && bigCut.CompareAndSwap(false, true) {
				request.Body = io.NopCloser(io.LimitReader(request.Body, request.ContentLength/2))
				next.ServeHTTP(httptest.NewRecorder(), request)
				registrytest.Cut()
			}
			// Each fault costs a real wait, so reads have theirs in one repository only.
			reading := request.Method == http.MethodGet || request.Method == http.MethodHead
			return (strings.Contains(request.URL.Path, "/pause/") || !reading && strings.Contains(request.URL.Path, "/blobs/")) && flaky(w, request, next)
		})
		r.wantPulledBack(t, release, "/flaky", r.push(t, release, r.front.Host+"/flaky", "--no-referrers"))
		if counts := seen(); slices.Contains(counts[:], 0) || !bigCut.Load() {
			t.Errorf("not every fault was met: %v", counts)
		}
	})

	t.Run("a build pulls from it, and may not move its tags", func(t *testing.T) {
		spec := fmt.Sprintf("images: {etcd: {base: scratch}}\nextraImages: [{from: %q, name: example.com/sandbox:v1}]", first.Tags[len(first.Tags)-1].Reference)
		other := repack(t, spec, "--only", "oci", "--ca-file", r.caFile)
		// The other release has a lock of its own, so its images have another date once Debian's mirror has moved on.
		pushed := readRelease(t, release).Platforms[0].Images
		if got, want := readRelease(t, other).Platforms[0].ExtraImages[0].Digest, pushed[len(pushed)-1].Digest; got != want {
			t.Errorf("the image came back as %s instead of %s", got, want)
		}
		refused("/k8s/etcd:", other, "--ca-file", r.caFile)
	})
}
