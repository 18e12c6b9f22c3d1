package fakeapi

import (
	"net/http"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"

	"hyperpack/internal/node/kube"
)

// wantsProtobuf reports whether a real server would answer a read in protobuf. Code that takes that for JSON must fail here too.
func (r Request) wantsProtobuf() bool {
	return r.Verb == "get" && r.known && !r.wantsMetadata() && kube.Scheme().Recognizes(r.at.GroupVersionKind) &&
		strings.HasPrefix(r.Header.Get("Accept"), runtime.ContentTypeProtobuf)
}

func writeProtobuf(w http.ResponseWriter, k kind, object any) error {
	typed := k.empty()
	if err := convert(object, typed); err != nil {
		return err
	}
	w.Header().Set("Content-Type", runtime.ContentTypeProtobuf)
	return protobuf.NewSerializer(kube.Scheme(), kube.Scheme()).Encode(typed, w)
}
