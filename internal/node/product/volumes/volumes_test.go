package volumes

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	bolt "go.etcd.io/bbolt"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/types"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/testkit/fakenode"
	"hyperpack/internal/testkit/runningnode"
)

const volumesPath, classesPath = "/api/v1/persistentvolumes", "/apis/storage.k8s.io/v1/storageclasses"

// hostPathVolume is as the provisioner makes one by default.
func hostPathVolume(name, node string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolume"},
		ObjectMeta: metav1.ObjectMeta{
			Name: name, UID: types.UID("of-" + name), Finalizers: []string{"kubernetes.io/pv-protection"}, Labels: map[string]string{"mine": "yes"},
			Annotations: map[string]string{builtin.ProvisionedBy: builtin.Provisioner, nodeAnnotation: node},
		},
		Spec: corev1.PersistentVolumeSpec{
			PersistentVolumeSource: corev1.PersistentVolumeSource{
				HostPath: &corev1.HostPathVolumeSource{Path: builtin.VolumeDir + "/" + name, Type: new(corev1.HostPathDirectoryOrCreate)},
			},
			ClaimRef:     &corev1.ObjectReference{Namespace: "shop", Name: name, UID: "of-the-claim"},
			NodeAffinity: &corev1.VolumeNodeAffinity{}, PersistentVolumeReclaimPolicy: corev1.PersistentVolumeReclaimDelete,
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeBound},
	}
}

func localVolume(name, node string) *corev1.PersistentVolume {
	pv := hostPathVolume(name, node)
	pv.Spec.HostPath, pv.Spec.Local = nil, &corev1.LocalVolumeSource{Path: builtin.VolumeDir + "/" + name}
	return pv
}

func put(n *runningnode.Node, all ...*corev1.PersistentVolume) {
	for _, pv := range all {
		n.Cluster.Put(volumesPath+"/"+pv.Name, pv)
	}
}

func runMigration(ctx context.Context, n *runningnode.Node) error {
	return kube.As(n.Machine, component.AdminKubeconfig, func(admin *kube.Client) error { return Migrate(ctx, admin) })
}

func TestAMigrationThatFailsAnywhereLosesNoVolume(t *testing.T) {
	byHand, leaving := hostPathVolume("by-hand", "node1"), hostPathVolume("leaving", "node1")
	byHand.Annotations, leaving.Status.Phase = nil, corev1.VolumeReleased
	for failAt := 1; ; failAt++ {
		n := runningnode.New(t, "")
		n.Cluster.Put("/api/v1/namespaces/"+builtin.StorageName, corev1.Namespace{})
		put(n, hostPathVolume("db", "node1"), byHand, leaving)
		n.Cluster.Put(classesPath+"/ours", storagev1.StorageClass{Provisioner: builtin.Provisioner})
		n.Cluster.Put(classesPath+"/other", storagev1.StorageClass{Provisioner: "example.com/other"})
		n.FailAt = failAt
		first := runMigration(t.Context(), n)
		if first != nil && !errors.Is(first, fakenode.ErrInjected) {
			t.Fatal(first)
		}
		n.FailAt = 0
		n.Must(runMigration(t.Context(), n))

		for _, want := range []*corev1.PersistentVolume{localVolume("db", "node1"), byHand, leaving} {
			var got corev1.PersistentVolume
			n.Cluster.Get(volumesPath+"/"+want.Name, &got)
			kept := func(pv *corev1.PersistentVolume) []any {
				return []any{pv.Spec, pv.Labels, pv.Annotations, pv.Finalizers}
			}
			if difference := cmp.Diff(kept(want), kept(&got)); difference != "" {
				t.Errorf("after a failure at change %d, %s (-want +got):\n%s", failAt, want.Name, difference)
			}
		}
		for name, want := range map[string]string{"ours": "local", "other": ""} {
			var class storagev1.StorageClass
			if n.Cluster.Get(classesPath+"/"+name, &class); class.Annotations["defaultVolumeType"] != want {
				t.Errorf("the class %s has %v", name, class.Annotations)
			}
		}
		n.Changes = nil
		if n.Must(runMigration(t.Context(), n)); len(n.Changes) > 0 {
			t.Errorf("a third run did %q", n.Changes)
		}
		if first == nil {
			if failAt < 6 {
				t.Errorf("the migration made only %d changes", failAt-1)
			}
			return
		}
	}
}

func TestMissingAndStrandedVolumesAreNamed(t *testing.T) {
	n := runningnode.New(t, "")
	n.Cluster.Put("/api/v1/nodes/node2", corev1.Node{})
	put(n, localVolume("here", "node1"), localVolume("lost", "node1"), hostPathVolume("old", "node1"),
		localVolume("far", "node2"), localVolume("gone", "node3"))
	n.Write(builtin.VolumeDir+"/here/data", "")
	volume := func(name, node string) Volume {
		return Volume{Claim: "shop/" + name, Node: node, Path: builtin.VolumeDir + "/" + name}
	}

	got, err := Look(t.Context(), n.Machine, n.Record)
	n.Must(err)
	if difference := cmp.Diff(Survey{
		Present: []Volume{volume("here", "node1")}, Missing: []Volume{volume("lost", "node1"), volume("old", "node1")},
		Stranded: []Volume{volume("gone", "node3")},
	}, got); difference != "" {
		t.Errorf("(-want +got):\n%s", difference)
	}
	if lines := AfterRestore(t.Context(), n.Machine); len(lines) != 2 || !strings.Contains(lines[0], "shop/lost ("+builtin.VolumeDir+"/lost on node1)") {
		t.Errorf("a restore says %q", lines)
	}
	n.Must(NameStranded("node2").Do(t.Context(), n.Machine))
	if len(n.Notes) != 1 || !strings.Contains(n.Said(), "shop/far") {
		t.Errorf("a removal says %q", n.Said())
	}
}

func TestARestoredDatabaseIsMigratedBeforeItServes(t *testing.T) {
	scheme := runtime.NewScheme()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(corev1.AddToScheme(scheme))
	entry := func(key string, object runtime.Object) []byte {
		var value bytes.Buffer
		if object == nil {
			value.WriteString("k8s:enc:secretbox:v1:key:...")
		} else {
			must(protobuf.NewSerializer(scheme, scheme).Encode(object, &value))
		}
		data, err := proto.Marshal(&mvccpb.KeyValue{Key: []byte(key), Value: value.Bytes(), CreateRevision: 5, ModRevision: 7, Version: 2})
		must(err)
		return data
	}
	mention := &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, Data: map[string]string{"a": "/persistentvolumes/"}}
	entries := func(pv *corev1.PersistentVolume) map[string][]byte {
		return map[string][]byte{
			"1": entry("/registry/persistentvolumes/db", pv), "2": entry("/registry/persistentvolumes/encrypted", nil),
			"3": entry("/registry/configmaps/shop/notes", mention),
		}
	}
	file := filepath.Join(t.TempDir(), "db")
	inBucket := func(do func(*bolt.Bucket)) {
		db, err := bolt.Open(file, 0o600, nil)
		must(err)
		defer db.Close()
		must(db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("key"))
			do(bucket)
			return err
		}))
	}
	inBucket(func(bucket *bolt.Bucket) {
		for revision, data := range entries(hostPathVolume("db", "node1")) {
			must(bucket.Put([]byte(revision), data))
		}
	})
	must(MigrateDatabase(file))
	inBucket(func(bucket *bolt.Bucket) {
		for revision, want := range entries(localVolume("db", "node1")) {
			if got := bucket.Get([]byte(revision)); !bytes.Equal(got, want) {
				t.Errorf("revision %s is\n%q, want\n%q", revision, got, want)
			}
		}
	})
}
