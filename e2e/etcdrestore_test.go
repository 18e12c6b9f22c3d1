//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"hyperpack/e2e/testnode"
	"hyperpack/internal/model/etcdrestore"
)

// looseEtcd is a release's etcd on loopback.
type looseEtcd struct {
	t                 *testing.T
	process           *exec.Cmd
	clientURL, peerAt string
}

type etcdAnswer struct {
	Header struct {
		Revision int64 `json:",string"`
	}
	Count                   int `json:",string"`
	Message, StorageVersion string
	Members                 []struct {
		Name     string
		PeerURLs []string
	}
}

func loopbackURL(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return "http://" + listener.Addr().String()
}

func startLooseEtcd(t *testing.T, hyperkube, dataDir string, flags ...string) *looseEtcd {
	e := &looseEtcd{t: t, clientURL: loopbackURL(t), peerAt: loopbackURL(t)}
	e.process = &exec.Cmd{Path: hyperkube, SysProcAttr: &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}, Stderr: t.Output(), Args: []string{
		"etcd", "--name=mine", "--data-dir=" + dataDir, "--log-level=fatal", "--heartbeat-interval=20", "--election-timeout=200",
		"--listen-client-urls=" + e.clientURL, "--advertise-client-urls=" + e.clientURL,
		"--listen-peer-urls=" + e.peerAt, "--initial-advertise-peer-urls=" + e.peerAt, "--initial-cluster=mine=" + e.peerAt,
	}}
	e.process.Args = append(e.process.Args, flags...)
	must(t, e.process.Start())
	t.Cleanup(e.kill)
	testnode.Until(t, "etcd", func() error {
		status, err := e.try("maintenance/status", "{}")
		// That is what etcd makes of a database in which it has yet to note its version.
		if err == nil && cmp.Or(status.StorageVersion, "3.5.0") == "3.5.0" {
			return fmt.Errorf("no storage version yet: %s", status.Message)
		}
		return err
	})
	return e
}

func (e *looseEtcd) kill() {
	_ = e.process.Process.Kill()
	_ = e.process.Wait()
}

func (e *looseEtcd) try(call, body string) (answer etcdAnswer, err error) {
	response, err := http.Post(e.clientURL+"/v3/"+call, "application/json", strings.NewReader(body))
	if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

func (e *looseEtcd) call(call, body string) etcdAnswer {
	e.t.Helper()
	answer, err := e.try(call, body)
	must(e.t, err)
	return answer
}

// put writes keys, and returns the revision that they reach.
func (e *looseEtcd) put(prefix string, count int) (revision int64) {
	for i := range count {
		key := base64.StdEncoding.EncodeToString(fmt.Append(nil, prefix, i))
		revision = e.call("kv/put", `{"key":"`+key+`"}`).Header.Revision
	}
	return revision
}

func restoreWith(t *testing.T, hyperkube, snapshot, abandoned, reader string) (dataDir string, err error) {
	work := t.TempDir()
	request := etcdrestore.Request{Copy: work + "/copy", Output: work + "/output", Abandoned: abandoned, Reader: reader}
	run(t, "cp", "--archive", "--sparse=always", snapshot, request.Copy)
	input, err := json.Marshal(request)
	must(t, err)
	restore := &exec.Cmd{Path: hyperkube, Args: []string{"etcd", etcdrestore.Verb}, Stdin: bytes.NewReader(input)}
	if output, err := restore.CombinedOutput(); err != nil {
		return "", fmt.Errorf("%w: %s", err, output)
	}
	return request.Output, nil
}

func TestARestoreLosesNoWriteAndRaisesTheRevision(t *testing.T) {
	t.Parallel()
	restoresFor(t, hyperkubeIn(dist(t)), hyperkubeIn(dist(t)))
}

// restoresFor has one release restore the snapshot of another's etcd, which was killed.
func restoresFor(t *testing.T, restorer, owner string) {
	const everything, written = `{"key":"AA==","range_end":"AA==","count_only":true,"revision":%d}`, 50
	data, snapshot := filepath.Join(t.TempDir(), "data"), filepath.Join(t.TempDir(), "snapshot")
	first := startLooseEtcd(t, owner, data)
	version := first.call("maintenance/status", "{}").StorageVersion
	must(t, first.process.Process.Signal(syscall.SIGTERM))
	_ = first.process.Wait()
	const onlyInTheLog = "--backend-batch-interval=1h"
	lazy := startLooseEtcd(t, owner, data, onlyInTheLog)
	lazy.put("acknowledged", written)
	lazy.kill()
	run(t, "cp", "--archive", "--sparse=always", data, snapshot)
	if db, err := os.ReadFile(snapshot + "/member/snap/db"); err != nil || bytes.Contains(db, fmt.Append(nil, "acknowledged", written-1)) {
		t.Fatalf("the last write should be only in the log: %v", err)
	}

	// The second round abandons data that was itself restored, and the third a database that is damaged.
	for round := range 3 {
		e := startLooseEtcd(t, owner, data, onlyInTheLog)
		reached := e.put("abandoned", 2*written)
		e.kill()
		if round == 2 {
			must(t, os.WriteFile(data+"/member/snap/db", bytes.Repeat([]byte("x"), 1<<16), 0o600))
		}
		var err error
		data, err = restoreWith(t, restorer, snapshot, data, owner)
		must(t, err)

		e = startLooseEtcd(t, owner, data)
		if all := e.call("kv/range", fmt.Sprintf(everything, 0)); all.Count != written || all.Header.Revision <= reached {
			t.Errorf("%d keys at revision %d; want %d, above %d", all.Count, all.Header.Revision, written, reached)
		}
		wantText(t, "a read at the abandoned revision", e.call("kv/range", fmt.Sprintf(everything, reached)).Message, "compacted")
		if members := e.call("cluster/member/list", "{}").Members; fmt.Sprint(members) != "[{mine ["+first.peerAt+"]}]" {
			t.Errorf("the members are %v", members)
		}
		if got := e.call("maintenance/status", "{}").StorageVersion; got != version {
			t.Errorf("the storage's version is %s, and was %s", got, version)
		}
		e.kill()
	}

	must(t, os.WriteFile(snapshot+"/member/snap/db", bytes.Repeat([]byte("x"), 1<<16), 0o600))
	_, err := restoreWith(t, restorer, snapshot, data, owner)
	wantText(t, "the error for a damaged snapshot", fmt.Sprint(err), "the snapshot is damaged")
}
