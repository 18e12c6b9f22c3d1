package reset

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"hyperpack/internal/model/builtin"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/etcd/backup"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/podnet"
	sitefiles "hyperpack/internal/node/product/site"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	rootsKubeDir = "/root/.kube"
	// servicesKubeDir is kubectl's in a service, which has no home.
	servicesKubeDir = "/.kube"
	// timerStamp is systemd's note of when the backup timer last fired.
	timerStamp = "/var/lib/systemd/timers/stamp-" + installtree.BackupTimer
	// kubeletsLogindFile is written by a kubelet that needs more time at a shutdown than logind gives it.
	kubeletsLogindFile = "/etc/systemd/logind.conf.d/99-kubelet.conf"
)

// keptData returns what an uninstall leaves without --purge. Of a folder that may hold other files it lists ours alone.
func keptData(m *machine.Machine, site *state.Uninstall) []leftover {
	all := append(leftovers(m, site.BackupDir, site.EtcdDataDir),
		leftover{[]string{component.KubeEnvFile + ".old"}, "the kube-env before the last; it may hold a token or a password"},
		leftover{entries(m, sitefiles.AddonDir), "a manifest of the site's"}, leftover{entries(m, state.ImageDir), "an image archive of the site's"})
	for i, kind := range all {
		switch {
		case kind.why == holdsBackups:
			all[i].paths = state.Union(backup.OwnFiles(m, site.BackupDir, site.Name), backup.OwnFiles(m, state.BackupDir, site.Name)...)
		case slices.Contains(kind.paths, builtin.VolumeDir):
			all[i].paths = slices.DeleteFunc(entries(m, builtin.VolumeDir), func(name string) bool {
				return isOwnDisk(m, builtin.VolumeDir) && !strings.Contains(path.Base(name), "pvc-")
			})
		}
		all[i].paths = slices.DeleteFunc(all[i].paths, func(name string) bool { return name == state.TrustFile.Path || !m.Exists(name) })
	}
	return all
}

// purged lists what only --purge removes. A CA of the operator's is not among it.
func purged(m *machine.Machine, site *state.Uninstall) (names []string) {
	for _, kind := range keptData(m, site) {
		names = append(names, kind.paths...)
	}
	return slices.DeleteFunc(names, func(name string) bool { return path.Dir(name) == component.PKIDir })
}

// removeFiles follows the reset. It removes the records that outlive one, and what other programs have made for the node.
func (u Uninstall) removeFiles(ctx context.Context, m *machine.Machine, site *state.Uninstall) error {
	files := append(without(m.Glob(state.Dir+"/*.json"), state.UninstallFile.Path), timerStamp, servicesKubeDir+"/cache")
	if text := m.Text(rootsKubeDir + "/config"); text == "" || isOurKubeconfig(text) {
		files = append(files, rootsKubeDir+"/cache", rootsKubeDir+"/config")
	}
	// After a reset, a kubelet that still has pods is someone else's.
	otherKubelet := m.Exists(kubeletDir + "/pods")
	if !otherKubelet && strings.HasPrefix(m.Text(kubeletsLogindFile), "# Kubelet logind override") {
		files = append(files, kubeletsLogindFile)
	}
	if u.Purge {
		files = append(files, purged(m, site)...)
	}
	for _, name := range files {
		if err := removeData(m, name); err != nil {
			return err
		}
	}

	folders := slices.Concat(site.Folders, entries(m, state.Dir), foldersBelow(m, state.OriginalsDir), foldersBelow(m, path.Dir(path.Dir(podnet.LeaseDir))),
		foldersBelow(m, "/etc/containerd/certs.d"), m.Glob("/etc/systemd/system/*kube*.d"), []string{
			"/etc/systemd/system/containerd.service.d", rootsKubeDir, servicesKubeDir, path.Dir(timerStamp), path.Dir(kubeletsLogindFile), site.EtcdDataDir,
		})
	if !otherKubelet {
		folders = slices.Concat(folders, foldersBelow(m, component.ConfigDir), foldersBelow(m, kubeletDir))
	}
	// A containerd that runs exits when the folder that it watches is removed.
	if _, err := cri.Detect(m); err != nil {
		folders = append(folders, podnet.ConfigDir)
	} else {
		folders = without(folders, podnet.ConfigDir)
	}
	removeEmpty(ctx, m, folders)
	if err := context.Cause(ctx); err != nil || len(purged(m, site)) > 0 {
		return err
	}
	err := m.Remove(state.UninstallFile.Path)
	removeEmpty(ctx, m, []string{state.Dir})
	return err
}

// isOurKubeconfig reports whether root's kubeconfig has only the user that set-up gave it.
func isOurKubeconfig(text string) bool {
	_, err := kube.DecodeKubeconfig([]byte(text))
	return err == nil && strings.Contains(text, pki.AdminPair)
}

// nameKept tells of the data that stays, and of whatever else is still in the node's folders.
func nameKept(m *machine.Machine, site *state.Uninstall) {
	var lines, named []string
	for _, kind := range keptData(m, site) {
		for _, name := range kind.paths {
			lines, named = append(lines, "  "+name+": "+kind.why), append(named, name)
		}
	}
	for _, name := range without(slices.Concat(entries(m, state.Dir), entries(m, component.ConfigDir), entries(m, kubeletDir)), state.UninstallFile.Path) {
		if !slices.ContainsFunc(named, func(other string) bool { return strings.HasPrefix(other+"/", name+"/") }) {
			lines = append(lines, "  "+name+": it is a mount, or holds files that set-up did not make")
		}
	}
	if len(lines) > 0 {
		m.Notef("These are kept. Remove them if the machine changes hands:\n%s", strings.Join(lines, "\n"))
	}
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(names, func(each string) bool { return each == name })
}

// entries returns the paths of what is in a folder, but for a file system's own.
func entries(m *machine.Machine, dir string) (names []string) {
	found, _ := os.ReadDir(m.Path(dir)) // No folder has no entries.
	for _, entry := range found {
		if entry.Name() != "lost+found" {
			names = append(names, path.Join(dir, entry.Name()))
		}
	}
	return names
}

// isOwnDisk reports whether a folder is a mount point, or a link to another place.
func isOwnDisk(m *machine.Machine, dir string) bool {
	_, notALink := os.Readlink(m.Path(dir))
	points, _ := mountsAt(m, dir)
	return notALink == nil || slices.Contains(points, "")
}

// mountsAt returns the mount points that are at a path or below it, relative to that.
func mountsAt(m *machine.Machine, name string) (points []string, err error) {
	parent, err := filepath.EvalSymlinks(m.Path(path.Dir(name)))
	if err != nil {
		return nil, err
	}
	mounts, err := m.Mounts()
	for _, mount := range mounts {
		if rest, is := strings.CutPrefix(m.Path(mount.Mountpoint)+"/", path.Join(parent, path.Base(name))+"/"); is {
			points = append(points, rest)
		}
	}
	return points, err
}

// removeData removes a file or a folder. It follows no link, and leaves each mount in place, with all that is on it.
func removeData(m *machine.Machine, name string) error {
	points, err := mountsAt(m, name)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !m.Exists(name), slices.Contains(points, ""):
		return nil
	case err != nil:
		return err
	case len(points) == 0:
		return os.RemoveAll(m.Path(name))
	}
	for _, entry := range entries(m, name) {
		err = errors.Join(err, removeData(m, entry))
	}
	return err
}

// foldersBelow returns a folder and those in it, but for what is mounted or linked there.
func foldersBelow(m *machine.Machine, dir string) []string {
	folders := []string{dir}
	for _, name := range entries(m, dir) {
		if info, err := os.Lstat(m.Path(name)); err == nil && info.IsDir() && !isOwnDisk(m, name) {
			folders = append(folders, foldersBelow(m, name)...)
		}
	}
	return folders
}

// removeEmpty removes the folders that are empty, and then their parents. Those at the top, and a package's, stay.
func removeEmpty(ctx context.Context, m *machine.Machine, folders []string) {
	for _, dir := range slices.Backward(state.Union(folders)) {
		for ; strings.Count(dir, "/") > 1 || dir == servicesKubeDir; dir = path.Dir(dir) {
			if !m.Exists(dir) {
				continue
			}
			ours := strings.Contains(dir, "kube")
			if len(entries(m, dir)) > 0 || !ours && (installed.PackageManagerOf(ctx, m, dir) != nil || ctx.Err() != nil) || unix.Rmdir(m.Path(dir)) != nil {
				break
			}
		}
	}
}
