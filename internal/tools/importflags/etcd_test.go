package importflags

import (
	"strings"
	"testing"
)

func TestOnlyAnOutsideEtcdIsKeptAndThatIsMarked(t *testing.T) {
	const ca, events = " --etcd-cafile=/ca", " --etcd-servers-overrides=/events#http://"
	for flags, want := range map[string]string{
		"--etcd-servers=http://127.0.0.1:2379" + ca + events + "127.0.0.1:4002": "",
		"--etcd_servers https://LOCALHOST:2379,https://[::1]:2379":              "",
		"--etcd-servers=127.0.1.1:4001":                                         "",
		"--etcd-servers=unix:///run/etcd.sock":                                  "",
		"--etcd-servers=http://0.0.0.0:2379" + events + "b.test":                strings.TrimSpace(events) + "b.test",
		"--etcd-servers=https://127.0.0.1:2379,https://b.test:2379" + ca:        "--etcd-servers=https://127.0.0.1:2379,https://b.test:2379" + ca,
	} {
		result, err := Import(files("a.service", "[Service]\nExecStart=/usr/bin/kube-apiserver "+flags), Options{})
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(result.Args["kube-apiserver"], " "); got != want {
			t.Errorf("of %s, %q is kept", flags, got)
		}
		if why := result.Decisions[0].Why; !strings.Contains(why, "embedded") || !strings.Contains(why, "ETCD_SERVERS") {
			t.Errorf("%s: the reason is %q", flags, why)
		}
	}
}
