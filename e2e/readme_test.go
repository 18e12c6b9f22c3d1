//go:build e2e

package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/pack/lock"
)

// commandsOf returns the block of commands that has this label on a page of the manual.
func commandsOf(t *testing.T, page, label string) string {
	text, err := os.ReadFile(filepath.Join("..", page))
	must(t, err)
	block := regexp.MustCompile("(?ms)^```sh " + label + "\n(.*?)^```").FindSubmatch(text)
	if block == nil {
		t.Fatalf("%s has no block of commands labelled %q", page, label)
	}
	return string(block[1])
}

// packAsTheManualSays runs commands in dir, with hyperpack on PATH. The spec that they use, in specDir, gets this
// checkout's lock, so that the compile is the one that the other tests have.
func packAsTheManualSays(t *testing.T, dir, specDir, commands string) {
	run(t, "cp", filepath.Join("..", lock.FileName), specDir)
	t.Log(run(t, "env", "--chdir", dir, "PATH="+filepath.Dir(hyperpack(t))+":"+os.Getenv("PATH"),
		"sh", "-ec", "exec 2>&1\n"+commands))
}

func TestLongTheREADMERunsACluster(t *testing.T) {
	t.Parallel()
	if runtime.GOARCH != "amd64" {
		t.Skip("the README names the file for amd64")
	}
	dir := t.TempDir()
	packAsTheManualSays(t, dir, dir, commandsOf(t, "README.md", "build"))
	n := testnode.Start(t, testnode.Bare)
	n.Copy(installerIn(dir+"/dist"), installerIn("/root"))
	// The first line writes the kube-env, to which a test node must add its flags.
	role, rest, _ := strings.Cut(commandsOf(t, "README.md", "node"), "\n")
	n.WriteFile("/root/flags", testnode.KubeEnv(), 0o644)
	output := n.Shell("unset KUBECONFIG; cd /root\n" + role + "\ncat flags >>kube-env\n" + rest)
	if !regexp.MustCompile(`(?m)^` + n.Name + ` +Ready `).MatchString(output) {
		t.Errorf("the commands do not end with a Ready node:\n%s", output)
	}
	n.Run("hyperkube", "node", "check")
}
