// Package report gathers what someone else needs to find a node's fault, and none of its secrets.
package report

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/internal/node/desired"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/charts"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/bundledruntime"
	"hyperpack/internal/node/runtime/cri"
	"hyperpack/internal/node/state"
)

const (
	journalLines = 2000
	// maxFile is how much of each file's end is taken.
	maxFile = 512 << 10
)

// Write writes a gzipped tar of the findings, the node's settings and the end of each log.
// What a broken node cannot give is left out, or stands as its error.
func Write(ctx context.Context, m *machine.Machine, findings map[string]string, w io.Writer) error {
	texts := maps.Clone(findings)
	// Only our own keys: the others of a cloud's kube-env hold private keys.
	if slot, err := installed.InUse(m); err == nil {
		if env, err := desired.AppliedEnv(m, slot); err == nil {
			hideSecretFlags(env)
			texts["kube-env.json"] = jsonOrError(env, nil)
		}
	}
	texts["files/"+installtree.DataDir+"/"+releaseinfo.FileName] = releaseIndex(m)
	for _, file := range files(m) {
		texts["files"+file] = tail(m, file)
	}
	units := []string{
		installtree.ConfigureUnit, installtree.ImagesUnit, installtree.MonitorUnit,
		installtree.NetworkUnit, installtree.BalancerUnit, installtree.ReconcileUnit, installtree.BackupUnit,
	}
	if runtime, err := cri.Chosen(m); err == nil {
		units = append(units, runtime.Unit())
	}
	for _, c := range component.Servers() {
		units = append(units, c.Unit())
	}
	for _, unit := range units {
		texts["journal/"+unit] = output(ctx, func(ctx context.Context) (string, error) { return m.Units.Log(ctx, unit, journalLines) })
	}
	for _, command := range []string{"uname -a", "df -h", "ip address", "ip route", "iptables-save", "nft list tables"} {
		texts["commands/"+strings.ReplaceAll(command, " ", "_")] = output(ctx, func(ctx context.Context) (string, error) {
			return m.Run(ctx, strings.Fields(command)...)
		})
	}

	p := product{hide: charts.Hider(ctx, m), texts: texts, secrets: knownSecrets(m)}
	if err := p.addAll(ctx, m); err != nil {
		texts["product/incomplete.txt"] = err.Error() + "\n"
	}

	var entries []fstree.Entry
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if texts[name] != "" {
			// Known values go first, while they are still whole.
			entries = append(entries, fstree.File("report/"+p.cleanName(name), 0o600, fstree.Text(redact(p.clean(texts[name])))))
		}
	}
	compressed := gzip.NewWriter(w)
	return errors.Join(fstree.WriteTar(compressed, entries, m.Clock.Now()), compressed.Close())
}

// files lists those that set-up made. The operator's manifests and the logs of their pods may hold anything.
func files(m *machine.Machine) []string {
	paths := []string{
		"/etc/os-release", "/etc/resolv.conf",
		state.NodeFile.Path, state.OwnedFile.Path, state.ClusterFile.Path, state.SettingsFile.Path, state.MonitorFile.Path, state.ReconcilerFile.Path,
		cri.BundledUnitFile, bundledruntime.ConfigFile, bundledruntime.FixedFile,
	}
	generated, _ := render.Generated(m.Root)
	for _, file := range generated {
		if file.Component != "" {
			paths = append(paths, file.Path)
		}
	}
	logs := []string{"kube-system_hyperkube-*/*", "hyperkube-storage_*/*"}
	for _, c := range component.Servers() {
		// By the container's name too, or an operator's etcd-backup would be taken for etcd.
		logs = append(logs, "kube-system_"+c.Name+"-*/"+c.Name)
	}
	for _, pods := range logs {
		paths = append(paths, m.Glob("/var/log/pods/"+pods+"/*.log")...)
	}
	return paths
}

func tail(m *machine.Machine, path string) string {
	file, err := os.Open(m.Path(path))
	if err != nil {
		return ""
	}
	defer file.Close()
	_, cut := file.Seek(-maxFile, io.SeekEnd)
	data, _ := io.ReadAll(io.LimitReader(file, maxFile))
	if cut == nil {
		// Half a line could be half a secret, which would not be recognised.
		_, rest, _ := strings.Cut(string(data), "\n")
		return rest
	}
	return string(data)
}

func output(ctx context.Context, run func(context.Context) (string, error)) string {
	text, err := machine.Ask(ctx, run)
	if err != nil {
		return text + err.Error() + "\n"
	}
	return text
}
