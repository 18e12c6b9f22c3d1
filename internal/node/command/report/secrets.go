package report

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
	"hyperpack/internal/model/manifest"
	"hyperpack/internal/model/releaseinfo"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/product/site"
	"hyperpack/internal/node/release/installed"
	"hyperpack/internal/node/runtime/health"
)

const (
	hidden = "[secret]"
	// secretName ends the name of a flag or a setting whose value is a credential, and not a credential's file.
	secretName = `(?i:password|passwd|passphrase|secret|token|credentials?|authorization|\bauth|(?:api|access|secret|license)[-_]?key)`
)

var secretFlag = regexp.MustCompile(secretName + `$`)

// leaks are the ways in which logs and settings hold a secret, beyond those that health.Redact knows.
// Each keeps its first group, and hides the rest of its match.
var leaks = []*regexp.Regexp{
	regexp.MustCompile(`(-----BEGIN [A-Z ]*PRIVATE KEY-----)(?s:.*?-----END [A-Z ]*-----|.*)`),
	// What follows the CA's hash in a control plane's join token opens the cluster's keys.
	regexp.MustCompile(`(\b[a-z0-9]{6}\.)[a-z0-9]{16}(?:\.[0-9a-f]{64})+`),
	// A flag and its value, in one word or two.
	regexp.MustCompile(`("--[\w-]*` + secretName + `(?:=|",\s*"))(?:\\.|[^"\\])+`),
	regexp.MustCompile(`(?m)(^ *- '?--[\w-]*` + secretName + `(?:=|\n +- ))[^-\n].*`),
	regexp.MustCompile(`(--[\w-]*` + secretName + `[= ])(?:"[^"\n]*"|'[^'\n]*'|[^\s"-]\S*)`),
	// A setting in YAML, TOML or JSON, or a header.
	regexp.MustCompile(`(?m)(^[\s"-]*[\w.-]*` + secretName + `"? *[:=] *)[^\s,{\[].*`),
	regexp.MustCompile(`((?i:authorization)\W+Basic )[\w+/=]+`),
	// The kubelet prints a container that fails to start, with its environment.
	regexp.MustCompile(`(EnvVar\{Name:[^,]*,Value:)(?:.*?,ValueFrom:|.*)`),
	// kubectl and the API server quote an object, or a value, that they cannot decode.
	regexp.MustCompile(`(is missing in '|valueUnstructured\{Value:).*`),
}

func redact(text string) string {
	for _, leak := range leaks {
		text = leak.ReplaceAllString(text, "${1}"+hidden)
	}
	return health.Redact(text)
}

// knownSecrets returns the Secrets of the manifests that this node applies, which an error in a log may quote.
func knownSecrets(m *machine.Machine) (secrets []manifest.Object) {
	for _, file := range slices.Concat(m.Glob(component.AddonDir+"/*"), m.Glob(site.AddonDir+"/*")) {
		// A file that cannot be read or decoded was never applied.
		if closed, err := site.ReadClosed(m, file); err == nil {
			objects, _ := manifest.Decode(closed.Text)
			secrets = append(secrets, slices.DeleteFunc(objects, func(o manifest.Object) bool { return !o.IsSecret() })...)
		}
	}
	return secrets
}

// releaseIndex returns release.json without what the vendor wrote into it: any part of an add-on may hold a password,
// and a program's variables a key.
func releaseIndex(m *machine.Machine) string {
	slot, err := installed.InUse(m)
	if err != nil {
		return err.Error() + "\n"
	}
	release := slot.Release
	for i, addon := range release.Addons {
		release.Addons[i] = releaseinfo.Addon{
			Name: addon.Name, Manifest: fmt.Sprintf("left out; its SHA-256 is %x", sha256.Sum256([]byte(addon.Manifest))),
		}
	}
	for i := range release.NodeFiles {
		release.NodeFiles[i].Content = nil
	}
	// kube-env.json has these, with their secrets hidden.
	release.KubeEnv = nil
	for _, program := range release.Programs {
		for name := range program.Set {
			program.Set[name] = hidden
		}
	}
	data, _ := release.Encode() // It was decoded from JSON.
	return string(data)
}

// hideSecretFlags hides values by their flag's name, which JSON would put on a line of its own.
func hideSecretFlags(env *kubeenv.Env) {
	for flags := range maps.Values(env.Args) {
		for i, flag := range flags {
			if flag.HasValue && secretFlag.MatchString(strings.ToLower(flag.Name)) {
				flags[i] = flaglist.New(flag.Name, hidden)
			}
		}
	}
}
