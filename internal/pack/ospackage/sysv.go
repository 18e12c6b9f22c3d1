package ospackage

import (
	"bytes"
	_ "embed"
	"fmt"
	"strings"
	"text/template"

	"github.com/kballard/go-shellquote"

	"hyperpack/internal/lib/fstree"
	"hyperpack/internal/model/component"
	"hyperpack/internal/model/installtree"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/model/render"
	"hyperpack/systemd"
)

var (
	//go:embed sysv/init.sh.tmpl
	initTemplates string
	// environmentReader goes inside single quotes, so it holds none.
	//go:embed sysv/environment.awk
	environmentReader string
)

// initScript is what the templates need to know.
type initScript struct {
	Name, Summary, Tag, Program string
	After                       []string
	// Defaults is an environment file's text, read before Files. The words of Variables are the flags.
	Defaults         string
	Files, Variables []string
	// Manifest is the static pod beside which the script must not start a second copy.
	Manifest string
	Reader   string
}

// InitScripts returns init.d/NAME for each of the release's servers and for the image loader. They
// take their flags from the files that the systemd units read.
func InitScripts(release *releaseinfo.Release) ([]fstree.Entry, error) {
	templates, err := template.New("").Funcs(template.FuncMap{
		"join":  func(words []string) string { return strings.Join(words, " ") },
		"quote": func(text string) string { return shellquote.Join(text) },
	}).Parse(initTemplates)
	if err != nil {
		return nil, err
	}
	var entries []fstree.Entry
	add := func(kind string, script initScript) error {
		script.Tag, script.Reader = release.Tag, environmentReader
		var text bytes.Buffer
		err := templates.ExecuteTemplate(&text, kind, script)
		entries = append(entries, fstree.File("init.d/"+script.Name, 0o755, fstree.Bytes(text.Bytes())))
		return err
	}
	for _, c := range release.Servers() {
		script, err := serverScript(release, c)
		if err == nil {
			err = add("server", script)
		}
		if err != nil {
			return nil, fmt.Errorf("the init script of %s: %w", c.Name, err)
		}
	}
	loader := serviceName(installtree.ImagesUnit)
	err = add("loader", initScript{
		Name: loader, Summary: "Loads the release's images into the container runtime", Program: "/" + installtree.Binary,
		After: []string{"containerd", "crio", "docker"}, Files: []string{"/etc/default/" + loader}, Variables: []string{"DAEMON_ARGS"},
	})
	return entries, err
}

func serverScript(release *releaseinfo.Release, c component.Component) (initScript, error) {
	script := initScript{Name: c.Name, Summary: c.Summary, Program: component.BinDir + "/" + c.Name}
	script.Files, script.Variables = render.UnitEnvironment(c)
	for _, unit := range c.Server.After {
		script.After = append(script.After, serviceName(unit))
	}
	if c.IsStaticPod() {
		script.Manifest = c.ManifestFile()
	}
	flags, err := render.DefaultFlags(release, c)
	if err != nil {
		return initScript{}, err
	}
	defaults, err := systemd.WordsFile("", render.ArgsVariable, flags)
	script.Defaults = string(defaults)
	return script, err
}

func serviceName(unit string) string { return strings.TrimSuffix(unit, ".service") }
