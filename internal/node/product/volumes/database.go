package volumes

import (
	"bytes"
	"errors"
	"fmt"

	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// protobufMagic begins an object that the API server has stored without encryption.
const protobufMagic = "k8s\x00"

// MigrateDatabase is Migrate for the database of a restored etcd that has not started yet. Once the API is up it would
// be too late: a kubelet on a new machine makes the empty folders at once.
func MigrateDatabase(file string) error {
	db, err := bolt.Open(file, 0o600, &bolt.Options{NoFreelistSync: true})
	if err != nil {
		return err
	}
	return errors.Join(db.Update(func(tx *bolt.Tx) error {
		revisions, changed := tx.Bucket([]byte("key")), map[string][]byte{}
		if revisions == nil {
			return fmt.Errorf("%s is no database of etcd", file)
		}
		err := revisions.ForEach(func(revision, entry []byte) (err error) {
			if bytes.Contains(entry, []byte("/persistentvolumes/")) {
				changed[string(revision)], err = migrateEntry(entry)
			}
			return err
		})
		for revision, entry := range changed {
			if entry != nil {
				err = errors.Join(err, revisions.Put([]byte(revision), entry))
			}
		}
		return err
	}), db.Close())
}

// migrateEntry returns nil for an entry that stays as it is.
func migrateEntry(entry []byte) ([]byte, error) {
	var kv mvccpb.KeyValue
	// etcd's types are of the older protobuf API in some versions that we link.
	message := protoadapt.MessageV2Of(&kv)
	if err := proto.Unmarshal(entry, message); err != nil {
		return nil, err
	}
	stored, isPlain := bytes.CutPrefix(kv.Value, []byte(protobufMagic))
	if !isPlain {
		return nil, nil
	}
	var envelope runtime.Unknown
	if err := envelope.Unmarshal(stored); err != nil || envelope.Kind != "PersistentVolume" {
		return nil, err
	}
	var pv corev1.PersistentVolume
	if err := pv.Unmarshal(envelope.Raw); err != nil || !startsEmpty(&pv) {
		return nil, err
	}
	makeLocal(&pv)
	var err error
	if envelope.Raw, err = pv.Marshal(); err != nil {
		return nil, err
	}
	if stored, err = envelope.Marshal(); err != nil {
		return nil, err
	}
	kv.Value = append([]byte(protobufMagic), stored...)
	return proto.Marshal(message)
}
