package setup

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/auth/join"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

// hostInventory lists what set-up makes on the machine itself.
func hostInventory(m *machine.Machine, w *want) (state.Inventory, error) {
	owned, err := state.ReadOwned(m)
	if err != nil {
		return state.Inventory{}, err
	}
	placement, err := state.CNIFile.Read(m)
	if err != nil {
		return state.Inventory{}, err
	}
	cniDir := cmp.Or(placement.ConfigDir, podnet.ConfigDir)
	inventory := state.Inventory{
		Units: without(owned.Units, []string{installtree.NetworkUnit}), Sysctls: maps.Collect(w.Plan.Sysctls()),
		// A folder's time changes with its entries: another CNI's file, or the link that enables a unit.
		Inputs: append(desired.ResolverFiles(), cniDir, pki.KubeletCertificate,
			"/etc/systemd/system/multi-user.target.wants", "/etc/systemd/system/timers.target.wants"),
	}
	files := slices.Concat(owned.Files, slices.Collect(maps.Keys(placement.Copies)), m.Glob(cniDir+"/??"+podnet.FileName[2:]),
		[]string{backup.TimerFile, state.SettingsFile.Path})
	if w.Profile.BundledRuntime {
		files = append(files, cri.BundledUnitFile, bundledruntime.ConfigFile, bundledruntime.FixedFile)
		files = append(files, m.Glob("/etc/systemd/system/*.service.d/*-hyperkube-runtime.conf")...)
		inventory.Units = append(inventory.Units, cri.BundledUnit)
	}
	if settings, err := backup.ReadSettings(m); err == nil && settings.Scheduled() && w.Profile.OwnsEtcd {
		inventory.Units = append(inventory.Units, installtree.BackupTimer)
	}
	files = slices.DeleteFunc(files, func(file string) bool { return !m.Exists(file) })
	for _, file := range w.Plan.Files {
		files = append(files, file.Path)
	}
	for _, file := range state.Union(files) {
		if isSigningKey(file) && !w.Profile.Worker || file == component.EncryptionFile {
			inventory.Keys = append(inventory.Keys, file)
		} else {
			inventory.Files = append(inventory.Files, file)
		}
	}
	return inventory, nil
}

// isSigningKey reports whether a file is a CA's, or the key pair of the service accounts' tokens.
func isSigningKey(file string) bool {
	name := strings.TrimSuffix(path.Base(file), path.Ext(file))
	return strings.HasPrefix(file, component.PKIDir+"/") && slices.Contains([]string{"ca", "front-proxy-ca", "sa"}, name)
}

// ownLabels returns those of a Node's labels that set-up gave it, and that say more than their absence would.
func ownLabels(w *want, labels map[string]string) map[string]string {
	ours := maps.Clone(labels)
	maps.DeleteFunc(ours, func(key, value string) bool {
		if key == kube.ControlPlaneLabel {
			return !w.Profile.OwnsClusterObjects
		}
		return !strings.HasPrefix(key, "hyperkube/") || value == "" || value == "false"
	})
	return ours
}

type inventoryObject struct {
	state.ObjectName
	// addon is the object's manifest, if it is an add-on's.
	addon *manifest.Object
}

// inventoryObjects lists what a control plane's set-up makes in the cluster.
func inventoryObjects(ctx context.Context, m *machine.Machine, w *want, admin *kube.Client) (objects []inventoryObject, err error) {
	own, err := ownObjects(m, w)
	if err != nil {
		return nil, err
	}
	for _, object := range own {
		resource := kube.ResourceOf(kube.KindOf(object))
		objects = append(objects, inventoryObject{ObjectName: objectName(resource, object.GetNamespace(), object.GetName())})
	}
	for _, file := range w.Plan.Files {
		if file.Kind != render.Objects {
			continue
		}
		decoded, err := manifest.Decode(file.Data)
		if err != nil {
			return nil, err
		}
		for _, object := range decoded {
			// A kind's definition may be missing. A Job that has finished may be deleted, and must not run again.
			kind := schema.FromAPIVersionAndKind(object.APIVersion, object.Kind)
			resource, found := admin.Discover(ctx, kind)
			if !found || kind.GroupKind().String() == "Job.batch" {
				continue
			}
			namespace := ""
			if resource.Namespaced {
				namespace = cmp.Or(object.Namespace, metav1.NamespaceDefault)
			}
			objects = append(objects, inventoryObject{objectName(kind.GroupVersion().WithResource(resource.Name), namespace, object.Name), &object})
		}
	}
	return objects, nil
}

func ownObjects(m *machine.Machine, w *want) (objects []kube.Object, err error) {
	if w.Profile.OwnsClusterObjects {
		objects, err = join.Published("https://"+w.Plan.Cluster.APIServer, []byte(m.Text(component.CAFile)))
	}
	if render.MakesCluster(w.Env) {
		for _, object := range wantedObjects(w) {
			objects = append(objects, object.Body)
		}
	}
	return objects, err
}

func objectName(resource schema.GroupVersionResource, namespace, name string) state.ObjectName {
	return state.ObjectName{Group: resource.Group, Version: resource.Version, Resource: resource.Resource, Namespace: namespace, Name: name}
}
