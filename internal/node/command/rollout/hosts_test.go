package rollout

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"hyperpack/internal/lib/checksums"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/node/kube"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/release/feature"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/state"
)

// fakeHost stands in for the scripts and the installer of one node.
type fakeHost struct {
	name, keys        string
	current, previous installtree.Description
	// older is what keepPrevious has kept.
	older *installtree.Description
	// keptKeys is what keepKeys has kept.
	keptKeys *string
	// received holds the files that were sent, by path.
	received map[string]string
	free     int64
	// broken fails its install, pinned its drain, and unwell its check. An old one has no feature, and a
	// damaged one cannot take a delta.
	broken, pinned, unwell, old, damaged bool
	jobs                                 map[string]*fakeJob
}

type fakeJob struct {
	command []string
	state   jobState
	log     string
	looks   int
}

func (*world) Has(string) bool { return true }

func (w *world) Run(ctx context.Context, command machine.Command) (string, error) {
	if err := w.call(ctx); err != nil {
		return "", err
	}
	args, h := command.Args, w.hosts["cp1"]
	switch {
	case args[2] == feature.Verb:
		return w.features[args[0]], nil
	case args[2] == "backup":
		w.events, w.savedVolumes = append(w.events, "backup"), !slices.Contains(args, "--volumes=false")
		return "", os.WriteFile(args[3], nil, 0o600)
	case args[2] == "charts":
		return "", w.chartsVerb(args[3], args[4:], command.Stderr)
	case args[2] == "configure":
		w.events = append(w.events, "dry run")
		return "", nil
	case args[3] == "drain":
		w.events = append(w.events, "drain "+args[4])
		if !w.node(args[4]).Spec.Unschedulable {
			w.t.Errorf("%s is drained with no cordon", args[4])
		}
		if w.hosts[args[4]].pinned {
			fmt.Fprint(command.Stderr, "budget\nbud", "get\n")
			return "", errors.New("exit status 1")
		}
		return "", nil
	case args[3] == "exec":
		var pod corev1.Pod
		w.api.GetAt("/api/v1/namespaces/kube-system/pods/"+args[slices.Index(args, "--")-1], &pod)
		h = w.hosts[pod.Spec.NodeName]
	}
	args = args[slices.Index(args, "-ec")+2:]
	return w.script(h, args[0], args[1:], command.Stdin)
}

func (w *world) script(h *fakeHost, name string, args []string, stdin io.Reader) (string, error) {
	var j *fakeJob
	if len(args) > 0 {
		j = h.jobs[args[0]]
	}
	switch name {
	case inspect.name:
		keys := none
		if h.keys != "" {
			keys = fmt.Sprintf("%x", sha256.Sum256([]byte(h.keys)))
		}
		current, _ := json.Marshal(h.current.Release)
		previous, _ := json.Marshal(h.previous.Release)
		output := fmt.Sprintf("%s %s %s %t false %d 1\n%s\n%s\n", h.current.ID, cmp.Or(h.previous.ID, none), keys, h.older != nil, h.free, current, previous)
		if !h.old {
			output += strings.Join(feature.All, "\n")
		}
		return output, nil
	case checkNode.name:
		if h.unwell {
			return `[{"check": "etcd", "level": "fail", "detail": "it takes no write"}]`, nil
		}
		return `[{"check": "etcd", "level": "ok"}]`, nil
	case keepPrevious.name:
		h.older = new(h.previous)
	case restorePrevious.name:
		if h.older != nil {
			h.previous, h.older = *h.older, nil
		}
	case keepKeys.name:
		h.keptKeys = cmp.Or(h.keptKeys, new(h.keys))
	case restoreKeys.name:
		if h.keptKeys != nil && !strings.Contains(args[3], h.current.ID) {
			h.keys, h.keptKeys = *h.keptKeys, nil
		} else if args[4] == "true" {
			h.keptKeys = nil
		}
	case receive.name:
		var data bytes.Buffer
		if _, err := data.ReadFrom(stdin); err != nil || fmt.Sprintf("%x", sha256.Sum256(data.Bytes())) != args[2] {
			return "", errors.New("the bundle arrived damaged")
		}
		if args[0] == state.TrustFile.Path {
			h.keys = data.String()
		} else {
			h.received[args[0]] = data.String()
		}
	case discard.name:
		maps.DeleteFunc(h.received, func(name, _ string) bool { return strings.HasPrefix(name, args[0]+"/") })
		if slices.Contains(args, installed.OlderDir) {
			h.older = nil
		}
	case startJob.name:
		if j == nil {
			w.start(h, args[0], args[2:])
		}
	case clearJob.name:
		if j != nil && !j.state.runs() {
			delete(h.jobs, args[0])
		}
	case lookAtJob.name:
		if j == nil {
			return string(absent) + "\n", nil
		}
		if j.looks++; j.looks == 3 && args[0] == installUnit+".service" {
			w.endInstall(h, j)
		}
		from, err := strconv.Atoi(args[2])
		return string(j.state) + "\n" + j.log[from-1:], err
	}
	return "", nil
}

func (w *world) start(h *fakeHost, unit string, command []string) {
	if verb := command[2]; slices.Contains(command, "--dry-run") {
		w.events = append(w.events, "try "+h.name)
	} else if slices.Contains(command, "--"+feature.Prepare) {
		w.events = append(w.events, "prepare "+h.name)
	} else if verb != "rollout" {
		w.events = append(w.events, verb+" "+h.name)
		w.wantLease()
	}
	if command[2] == "install" {
		for _, other := range w.hosts {
			if j := other.jobs[unit]; j != nil && j.state.runs() {
				w.t.Errorf("%s and %s install at once", h.name, other.name)
			}
		}
		own, read := h.name == "cp1", func(name string) string { return h.received[name] }
		if own {
			read = w.Text
		}
		request, err := state.RolloutFile.Read(w.Machine)
		must(w.t, err)
		if own && command[0] != request.Program || !own && command[0] != "/"+installtree.Binary || command[4] != fmt.Sprintf("--sha256=%x", sha256.Sum256([]byte(read(command[3])))) {
			w.t.Errorf("%s lacks the bundle for %q", h.name, command)
		}
		dir, signed := strings.CutSuffix(command[3], "signed.tar.zst")
		if h.keys != "" && !request.Current && (!signed || read(dir+checksums.FileName) != "list" || read(dir+checksums.SignatureName) != "signature") {
			w.t.Errorf("%s cannot check the signature for %q", h.name, command)
		}
	}
	h.jobs[unit] = &fakeJob{command: command, state: "running", log: "switching\nhalf a "}
}

func (w *world) wantLease() {
	if !w.api.GetAt(leasePath, nil) {
		w.t.Errorf("nothing holds the charts at %q", w.events)
	}
}

func (w *world) endInstall(h *fakeHost, j *fakeJob) {
	prepares := slices.Contains(j.command, "--"+feature.Prepare)
	if prepares && w.valuesIn(j.command) == "invalid" || !prepares && h.broken || h.damaged {
		j.state, j.log = failed, j.log+"line\nthe node is back"
		return
	}
	if j.state, j.log = succeeded, j.log+"line\n"; prepares {
		return
	}
	next := h.previous
	if j.command[2] == "install" {
		next = w.files[strings.TrimPrefix(j.command[4], "--sha256=")]
	}
	w.switchTo(h, next)
}

func (w *world) switchTo(h *fakeHost, next installtree.Description) {
	if next.ID != h.current.ID {
		h.current, h.previous = next, h.current
	}
	w.edit(h.name, func(node *corev1.Node) {
		node.Labels[kube.ReleaseLabel], node.Status.NodeInfo.KubeletVersion = next.Release.Tag, next.Release.Kubernetes
	})
}

func (w *world) valuesIn(flags []string) string {
	for _, flag := range flags {
		if file, found := strings.CutPrefix(flag, "--values=shop="+w.Root); found {
			return w.Text(file)
		}
	}
	return ""
}

func (w *world) chartsVerb(verb string, flags []string, log io.Writer) error {
	switch verb {
	case "check":
		if w.charts == w.crashes {
			return errors.New("shop is not ready")
		}
	case "undo":
		w.charts, _, _ = strings.Cut(w.charts, "?")
	case "apply":
		w.wantLease()
		slot := w.hosts["cp1"].current
		if slices.Contains(flags, "--release-dir="+installed.PreviousDir) {
			slot = w.hosts["cp1"].previous
		}
		version, before := slot.Release.Charts[0].Version, w.charts
		w.events = append(w.events, strings.TrimSpace("charts "+version+" "+w.valuesIn(flags)))
		w.charts += "?" + version
		if err := w.call(w.t.Context()); err != nil {
			return err
		}
		if w.charts = version; version == w.crashes {
			w.charts = before
			fmt.Fprintln(log, "panic: no database")
			return errors.New("exit status 1")
		}
	}
	return nil
}
