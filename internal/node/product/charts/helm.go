package charts

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/auth/pki"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/values"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/health"
	"hyperpack/internal/node/state"
)

const (
	pluginName = "hyperkube"
	pluginDir  = state.HelmDir + "/plugins"
	// quotedLines is how much of another program's output a message quotes.
	quotedLines = 15
)

// helm runs the Helm of one installed release.
type helm struct {
	m    *machine.Machine
	slot *installed.Slot
	// hide takes the site's values out of what Helm says.
	hide func(string) string
}

// run returns Helm's output. The site's values are only ever its input.
func (h helm) run(ctx context.Context, input []byte, args ...string) (string, error) {
	if len(input) > 0 && !bytes.HasSuffix(input, []byte("\n")) {
		// Helm before 4.3 drops a last line that has no newline, if its length is a multiple of 4096.
		input = append(slices.Clip(input), '\n')
	}
	var said bytes.Buffer
	dir := h.m.Path(state.HelmDir)
	env := []string{
		"HELM_PLUGINS=" + h.m.Path(pluginDir), "HELM_CACHE_HOME=" + dir, "HELM_CONFIG_HOME=" + dir, "HELM_DATA_HOME=" + dir,
		"KUBECACHEDIR=" + dir + "/kube", "HELM_DRIVER=secret", "HELM_MAX_HISTORY=10",
	}
	// An operator's shell may point Helm at another cluster, or have it print manifests.
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "HELM_KUBE") || name == "HELM_DEBUG" {
			env = append(env, name+"=")
		}
	}
	out, err := h.m.Programs.Run(ctx, machine.Command{
		Path: h.slot.Binary, Args: append([]string{"hyperkube", "helm"}, args...), Env: env, Stdin: bytes.NewReader(input), Stderr: &said,
	})
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case said.Len() == 0:
		return "", errors.New(h.hide(err.Error()))
	}
	return "", errors.New(strings.TrimSpace(quote(h.hide(helmMessage(said.String())))))
}

// on runs a verb that changes a release.
func (h helm) on(ctx context.Context, r release, input []byte, verb string, args ...string) error {
	_, err := h.run(ctx, input, slices.Concat([]string{verb, r.Name}, args,
		[]string{"--namespace=" + r.Namespace, "--kubeconfig=" + h.m.Path(pki.AdminKubeconfig(h.m))})...)
	return err
}

// chartArgs names a chart's archive and the vendor's values. The site's values follow on the standard input, and win.
func (h helm) chartArgs(chart releaseinfo.Chart) []string {
	return []string{filepath.Join(h.slot.Dir, chart.ArchiveName()), "--values=" + filepath.Join(h.slot.Dir, chart.ValuesName()), "--values=-"}
}

// apply installs or upgrades a chart. Helm waits only for its hooks: the verdict is stricter than Helm's --wait.
func (h helm) apply(ctx context.Context, verb string, r release, chart releaseinfo.Chart, site values.Values, flags ...string) error {
	if err := h.writePlugin(); err != nil {
		return err
	}
	return h.on(ctx, r, site.Text, verb, slices.Concat(h.chartArgs(chart), flags,
		[]string{"--skip-crds", "--force-conflicts", "--post-renderer=" + pluginName, "--post-renderer-args=" + chart.Name})...)
}

// writePlugin tells Helm how to call PostRender, since Helm 4 takes a post-renderer only as a plugin.
func (h helm) writePlugin() error {
	type command struct {
		Command string   `json:"command"`
		Args    []string `json:"args"`
	}
	type config struct {
		PlatformCommand []command `json:"platformCommand"`
	}
	plugin, err := json.Marshal(struct {
		APIVersion    string `json:"apiVersion"`
		Type          string `json:"type"`
		Name          string `json:"name"`
		Version       string `json:"version"`
		Runtime       string `json:"runtime"`
		RuntimeConfig config `json:"runtimeConfig"`
	}{"v1", "postrenderer/v1", pluginName, "1.0.0", "subprocess",
		config{[]command{{h.slot.Binary, []string{"node", "charts", "post-render", h.slot.Dir}}}}})
	if err == nil {
		_, err = h.m.WriteFile(pluginDir+"/"+pluginName+"/plugin.yaml", plugin, 0o644)
	}
	return err
}

var (
	// helmNoise is Helm's own log, which repeats the error, and its advice to use flags that an operator cannot give.
	helmNoise = regexp.MustCompile(`(?m)^(.*level=(WARN|INFO|ERROR) .*|Use --debug flag.*)$|^Error: (INSTALLATION FAILED: |UPGRADE FAILED: )?`)
	// schemaValue and schemaNumber are where a schema's refusal quotes a value, however short.
	schemaValue  = regexp.MustCompile(`(?m)^(\s*- at '.*?': )'.*' (does not match pattern .*|is not valid [\w-]+).*$`)
	schemaNumber = regexp.MustCompile(`(?m)^(\s*- at '.*?': (?:\w*imum|multipleOf): )got .*?, (want)`)
)

func helmMessage(said string) string {
	said = helmNoise.ReplaceAllString(said, "")
	return schemaNumber.ReplaceAllString(schemaValue.ReplaceAllString(said, "${1}the value $2"), "$1$2")
}

// quote returns the last lines of another program's output, each indented on a line of its own.
func quote(text string) string {
	var lines []string
	for line := range strings.Lines(text) {
		if line = health.Quote(line); line != "" {
			lines = append(lines, "\n    "+line)
		}
	}
	return strings.Join(lines[max(0, len(lines)-quotedLines):], "")
}

// anyHelm returns the Helm of the release in use, or else of another that is on the node.
func anyHelm(m *machine.Machine, hide func(string) string) (helm, error) {
	store, err := installed.Open(m.Root)
	if err != nil {
		return helm{}, err
	}
	defer store.Close()
	for _, read := range []func() (*installed.Slot, error){store.Current, store.Staged, store.Previous} {
		if slot, err := read(); err == nil && len(slot.Release.Charts) > 0 {
			return helm{m, slot, hide}, nil
		}
	}
	return helm{}, errors.New("no release on this node has Helm; run `hyperkube node configure` on a control plane whose release has charts")
}

// vendorValues returns the spec's values for a chart, or none if they cannot be read.
func vendorValues(slot *installed.Slot, chart string) values.Values {
	text, _ := os.ReadFile(filepath.Join(slot.Dir, releaseinfo.Chart{Name: chart}.ValuesName()))
	vendors, _ := values.Parse(text)
	return vendors
}
