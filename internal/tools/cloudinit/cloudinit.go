// Package cloudinit writes the user data that turns a new cloud machine into a node.
package cloudinit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v3"

	"hyperpack/internal/lib/fetch"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/releaseinfo"
)

// DefaultMaxSize is EC2's limit on user data, the lowest among the large clouds.
const DefaultMaxSize = 16 << 10

// scriptPath is on a file system that is writable and allows programs, since downloads go beside it.
const scriptPath = "/var/lib/hyperkube-bootstrap.sh"

// Options are the choices beyond the release and the kube-env.
type Options struct {
	// URL is where the release folder is served, or one of its bundles.
	URL string
	// Multipart wraps the cloud-config in MIME, for tools that add parts of their own.
	Multipart bool
	// MaxSize is the most bytes allowed (DefaultMaxSize).
	MaxSize int
}

type cloudConfig struct {
	WriteFiles []file     `yaml:"write_files"`
	RunCmd     [][]string `yaml:"runcmd"`
}

type file struct {
	Path        string `yaml:"path"`
	Permissions string `yaml:"permissions"`
	Encoding    string `yaml:"encoding,omitempty"`
	Content     string `yaml:"content"`
}

// UserData returns the user data, and a warning for each secret in it.
func UserData(release *releaseinfo.Release, kubeEnv []byte, options Options) (data []byte, warnings []string, err error) {
	if err := fetch.CheckURL(options.URL); err != nil {
		return nil, nil, fmt.Errorf("--url: %w", err)
	}
	address, _ := url.Parse(options.URL)
	env, err := kubeenv.Parse("kube-env", kubeEnv)
	if err != nil {
		return nil, nil, err
	}
	settings, err := kubeenv.Text(kubeEnv)
	if err != nil {
		return nil, nil, err
	}
	program, err := script(release, address)
	if err != nil {
		return nil, nil, err
	}
	config := bytes.NewBufferString("#cloud-config\n")
	encoder := yaml.NewEncoder(config)
	encoder.SetIndent(2)
	err = encoder.Encode(cloudConfig{
		WriteFiles: []file{newFile(component.KubeEnvFile, "0600", settings), newFile(scriptPath, "0700", program)},
		RunCmd:     [][]string{{"sh", scriptPath}},
	})
	if err != nil {
		return nil, nil, err
	}
	if data = config.Bytes(); options.Multipart {
		if data, err = wrap(data); err != nil {
			return nil, nil, err
		}
	}
	if limit := cmp.Or(options.MaxSize, DefaultMaxSize); len(data) > limit {
		return nil, nil, fmt.Errorf("the user data has %d bytes, over the limit of %d; "+
			"shorten the kube-env, or raise --max-size if your cloud takes more", len(data), limit)
	}
	const readers = "every process on the node that reaches the metadata service, and whoever may describe the machine, can read it"
	if env.JoinToken != "" {
		warnings = append(warnings, "the user data holds a join token: "+readers)
	}
	if address.User != nil || address.RawQuery != "" {
		warnings = append(warnings, "the user data holds the URL's password or query: "+readers)
	}
	return data, warnings, nil
}

// newFile keeps the user data to plain ASCII, which no cloud's API or MIME parser changes.
func newFile(path, permissions, text string) file {
	if strings.ContainsFunc(text, func(r rune) bool { return r > '~' || r < ' ' && r != '\n' && r != '\t' }) {
		return file{Path: path, Permissions: permissions, Encoding: "b64", Content: base64.StdEncoding.EncodeToString([]byte(text))}
	}
	return file{Path: path, Permissions: permissions, Content: text}
}

func wrap(config []byte) ([]byte, error) {
	// A boundary made from the content is the same every time, and cannot occur in it.
	boundary := fmt.Sprintf("%.16x", sha256.Sum256(config))
	message := bytes.NewBufferString("Content-Type: multipart/mixed; boundary=\"" + boundary + "\"\r\nMIME-Version: 1.0\r\n\r\n")
	parts := multipart.NewWriter(message)
	if err := parts.SetBoundary(boundary); err != nil {
		return nil, err
	}
	part, err := parts.CreatePart(textproto.MIMEHeader{
		"Content-Type":        {`text/cloud-config; charset="us-ascii"`},
		"Content-Disposition": {`attachment; filename="hyperkube.yaml"`},
		// By default this part's lists would replace those of earlier parts.
		"Merge-Type": {"list(append)+dict(no_replace,recurse_list)+str()"},
	})
	if err != nil {
		return nil, err
	}
	if _, err := part.Write(config); err != nil {
		return nil, err
	}
	err = parts.Close()
	return message.Bytes(), err
}
