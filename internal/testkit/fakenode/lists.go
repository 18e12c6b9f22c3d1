package fakenode

import (
	"encoding/json"
	"errors"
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
	"/api/v1/pods":    regexp.MustCompile(`^/api/v1/namespaces/([^/]+)/pods/([^/]+)$`),

	"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings": regexp.MustCompile(`^/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/()([^/]+)$`),
	"/api/v1/namespaces/kube-system/secrets":                 regexp.MustCompile(`^/api/v1/namespaces/(kube-system)/secrets/([^/]+)$`),

	"/api/v1/persistentvolumes":                       regexp.MustCompile(`^/api/v1/persistentvolumes/()([^/]+)$`),
	"/apis/storage.k8s.io/v1/storageclasses":          regexp.MustCompile(`^/apis/storage.k8s.io/v1/storageclasses/()([^/]+)$`),
	"/api/v1/namespaces/hyperkube-storage/configmaps": regexp.MustCompile(`^/api/v1/namespaces/(hyperkube-storage)/configmaps/([^/]+)$`),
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

func (c *Cluster) create(w http.ResponseWriter, request *http.Request) error {
	body, err := io.ReadAll(request.Body)
	var object metav1.PartialObjectMetadata
	if err := errors.Join(err, json.Unmarshal(body, &object)); err != nil {
		return err
	}
	path := request.URL.Path + "/" + object.Name
	if c.objects[path] != nil {
		w.WriteHeader(http.StatusConflict)
		return nil
	}
	c.objects[path] = body
	_, err = w.Write(body)
	return err
}
