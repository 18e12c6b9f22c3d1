package fakenode

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// listed holds the paths of the lists that are served, with the pattern of their items' namespace and name.
var listed = map[string]*regexp.Regexp{
	"/api/v1/nodes":   regexp.MustCompile(`^/api/v1/nodes/()([^/]+)$`),
	"/api/v1/secrets": regexp.MustCompile(`^/api/v1/namespaces/([^/]+)/secrets/([^/]+)$`),
}

// list answers in one page.
func (c *Cluster) list(w io.Writer, request *http.Request) error {
	selector, err := labels.Parse(request.URL.Query().Get("labelSelector"))
	if err != nil {
		return err
	}
	var items []string
	for _, path := range c.Paths() {
		var object metav1.PartialObjectMetadata
		var fields map[string]json.RawMessage
		name := listed[request.URL.Path].FindStringSubmatch(path)
		if name == nil || !c.Get(path, &object) || !c.Get(path, &fields) || !selector.Matches(labels.Set(object.Labels)) {
			continue
		}
		object.Namespace, object.Name = name[1], name[2]
		fields["metadata"], _ = json.Marshal(object.ObjectMeta)
		item, _ := json.Marshal(fields)
		items = append(items, string(item))
	}
	_, err = io.WriteString(w, `{"items":[`+strings.Join(items, ",")+`]}`)
	return err
}
