package etcdguard

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEtcdStartsInTheGuardedFolderOnlyOnItsData(t *testing.T) {
	guard, err := os.ReadFile("testdata/format1.json")
	if err != nil {
		t.Fatal(err)
	}
	const ours, db, log = "--data-dir=/data/etcd", "/data/etcd/member/snap/db", "/data/etcd/member/wal/0-0.wal"
	for _, c := range []struct{ args, files, gone string }{
		{ours, "", ""},
		{ours, File, "/data/etcd"},
		{ours, File + " " + db + " " + log, ""},
		{ours, File + " " + db + " /data/etcd/member/wal/0.tmp", "/data/etcd/member/wal"},
		{"--data-dir=/other -data-dir /data/etcd/", File, "/data/etcd"},
		{ours + " --data-dir /other", File, ""},
		{ours + " --config-file=/etc/etcd.yaml", File, ""},
		{"--version", File, ""},
		{ours + " --wal-dir=/fast", File + " " + db, "/fast"},
		{ours + " --wal-dir=/fast", File + " /fast/0-0.wal", "/data/etcd"},
		{ours + " --wal-dir=/fast", File + " " + db + " /fast/0-0.wal", ""},
	} {
		root := t.TempDir()
		for name := range strings.FieldsSeq(c.files) {
			name = filepath.Join(root, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, guard, 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		err := Check(root, strings.Fields(c.args))
		if (err != nil) != (c.gone != "") || err != nil && !strings.Contains(err.Error(), "gone from "+c.gone+",") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
