package values

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	yamlnode "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/lib/strictyaml"
	"hyperpack/internal/node/product/site/edits"
)

// MaxSize is the most that a file may hold. Helm keeps the values with the chart in one Secret of 1 MiB, gzipped.
const MaxSize = 512 << 10

// Values is a site's values for one chart. The zero value stands for none.
type Values struct {
	// Text is YAML in UTF-8.
	Text []byte
	// Digest is the same for texts that differ only in comments and layout, and is empty for one with no values.
	Digest string
	// scalars holds the key of each string and number, by its text.
	scalars map[string]string
}

// Parse reads a values file as Helm will, and refuses what Helm would silently misread. Its errors quote no value.
func Parse(saved []byte) (Values, error) {
	if len(saved) > MaxSize {
		return Values{}, fmt.Errorf("it is larger than %d KiB; put large data in a ConfigMap or a volume", MaxSize>>10)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return Values{}, errors.New("it is not UTF-8 text; save it as UTF-8")
	}
	// Helm splits documents at line feeds only.
	text = []byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
	v := Values{Text: text, scalars: map[string]string{}}
	for decoder := yamlnode.NewDecoder(bytes.NewReader(text)); ; {
		var document yamlnode.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return Values{}, syntaxError(err)
		}
		top := document.Content[0]
		if top.Kind != yamlnode.MappingNode && top.Tag != "!!null" {
			return Values{}, fmt.Errorf(`line %d: this is not a map of values; write lines of "key: value", with a space after the colon`, top.Line)
		}
		if err := strictyaml.Check(top); err != nil {
			return Values{}, err
		}
		v.noteScalars(top, "")
	}
	if v.Digest, err = digestOf(text); err != nil {
		return Values{}, syntaxError(err)
	}
	return v, nil
}

var errorLine = regexp.MustCompile(`^yaml: (line \d+: )`)

// syntaxError keeps only the line's number, since the parser may quote the text.
func syntaxError(err error) error {
	var where string
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		where = match[1]
	}
	return errors.New(where + "it is not valid YAML; indent with spaces, and put quotes around a value with characters such as : # * & !")
}

// noteScalars notes the key of each string and number below a node.
func (v Values) noteScalars(node *yamlnode.Node, key string) {
	if node.Kind == yamlnode.ScalarNode && node.Tag != "!!null" && node.Tag != "!!bool" {
		v.scalars[node.Value] = key
	}
	for i, child := range node.Content {
		if node.Kind != yamlnode.MappingNode {
			v.noteScalars(child, key)
		} else if i%2 == 1 {
			v.noteScalars(child, strings.TrimPrefix(key+"."+node.Content[i-1].Value, "."))
		}
	}
}

// digestOf hashes the documents as JSON, converted by the library that Helm uses.
func digestOf(text []byte) (string, error) {
	var all []byte
	reader := utilyaml.NewYAMLReader(bufio.NewReader(io.MultiReader(bytes.NewReader(text), strings.NewReader("\n"))))
	for {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return "", err
		}
		if string(document) != "null" && string(document) != "{}" {
			all = append(all, document...)
		}
	}
	if all == nil {
		return "", nil
	}
	return edits.Digest(all), nil
}
