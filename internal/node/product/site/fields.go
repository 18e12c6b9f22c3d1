package site

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	"hyperpack/internal/model/manifest"
)

// object is a Kubernetes object of any kind, or a part of one.
type object = map[string]any

// fieldSet is the FieldsV1 of an entry in managedFields. Its keys are "f:NAME" for a field, "k:{KEYS}" for an item
// of a list, and "." for the parent itself. A field with no children is owned whole.
type fieldSet map[string]fieldSet

// decodeJSON keeps large integers exact.
func decodeJSON(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// decodeObject moves a Secret's stringData into its data, as the API server does. Ownership is only tracked there.
func decodeObject(o manifest.Object) (decoded object, err error) {
	if err := decodeJSON(o.JSON, &decoded); err != nil || !o.IsSecret() {
		return decoded, err
	}
	plain, _ := decoded["stringData"].(object)
	data, isMap := decoded["data"].(object)
	if !isMap {
		data = object{}
	}
	for key, value := range plain {
		if text, isText := value.(string); isText {
			data[key], decoded["data"] = base64.StdEncoding.EncodeToString([]byte(text)), data
			delete(plain, key)
		}
	}
	if plain != nil && len(plain) == 0 {
		delete(decoded, "stringData")
	}
	return decoded, nil
}

// overlay gives each field of base that the winner also sets the winner's value, so that applying base takes
// nothing from it. The winner's field set tells how the API server splits maps and lists, for any kind.
func (owned fieldSet) overlay(base, winner any) any {
	if len(owned) == 0 {
		return winner
	}
	baseFields, _ := base.(object)
	winnerFields, _ := winner.(object)
	baseItems, _ := base.([]any)
	winnerItems, _ := winner.([]any)
	for key, below := range owned {
		if name, isField := strings.CutPrefix(key, "f:"); isField {
			if _, both := baseFields[name]; both && isSet(name, winnerFields[name]) {
				baseFields[name] = below.overlay(baseFields[name], winnerFields[name])
			}
		} else if keys, isItem := strings.CutPrefix(key, "k:"); isItem {
			if i, j := findItem(baseItems, keys), findItem(winnerItems, keys); i >= 0 && j >= 0 {
				baseItems[i] = below.overlay(baseItems[i], winnerItems[j])
			}
		}
	}
	return base
}

// isSet is false for the likes of `resources: {}`. An empty selector, though, selects everything.
func isSet(name string, value any) bool {
	fields, isMap := value.(object)
	return value != nil && (!isMap || len(fields) > 0 || strings.HasSuffix(strings.ToLower(name), "selector"))
}

// findItem returns the position of the item that has these keys, or -1. A manifest may leave out a key that has a default.
func findItem(items []any, keysJSON string) int {
	var keys object
	if decodeJSON([]byte(keysJSON), &keys) != nil {
		return -1
	}
	for i, item := range items {
		fields, _ := item.(object)
		// A port is known by its number and its protocol.
		filled := object{"protocol": "TCP"}
		maps.Copy(filled, fields)
		matches := true
		for key, want := range keys {
			if have, set := filled[key]; set && !reflect.DeepEqual(have, want) {
				matches = false
			}
		}
		if matches {
			return i
		}
	}
	return -1
}

// within reports whether every field of the set is also in the other.
func (owned fieldSet) within(other fieldSet) bool {
	for key, below := range owned {
		// The API server never stores a Secret's stringData.
		if theirs, has := other[key]; key != "f:stringData" && (!has || !below.within(theirs)) {
			return false
		}
	}
	return true
}
