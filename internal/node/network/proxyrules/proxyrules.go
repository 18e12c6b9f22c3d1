// Package proxyrules notices when another program changes kube-proxy's rules. kube-proxy itself writes all of them
// only once an hour, and in a large cluster only when it starts.
//
// Only kube-proxy knows what the rules should be. So they count as damaged when they change and it has not synced,
// nor is syncing: a sync is many commands, which on a slow machine can outlast the time between two looks.
// A change that comes with a sync may hide damage, so kube-proxy is then asked for a full one.
package proxyrules

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/maphash"
	"net/http"
	"regexp"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/client-go/rest"

	"hyperpack/internal/model/component"
	"hyperpack/internal/node/machine"
	"hyperpack/internal/node/network/netfilter"
	"hyperpack/internal/node/network/netwatch"
	"hyperpack/internal/node/runtime/health"
)

const (
	// period is for iptables' legacy back end, which has no events.
	period = 30 * time.Second
	// grace is how long kube-proxy may take to report a sync whose rules are in the kernel already.
	grace = 5 * time.Second
	// A pause after each look keeps reading a large rule set to a small share of a core.
	pauseFactor, maxPause = 10, 30 * time.Second
)

// Run calls restart whenever the rules are damaged, until the context ends. healthURL is that of kube-proxy's /healthz.
func Run(ctx context.Context, m *machine.Machine, healthURL string, restart func(context.Context) error) error {
	events := make(chan struct{}, 1)
	go func() {
		// If there are no events, the period is enough.
		_ = netwatch.Nftables(ctx, func(table, _ string) bool { return !strings.HasPrefix(table, "hyperkube") }, func() {
			select {
			case events <- struct{}{}:
			default:
			}
		})
	}()
	rules := &reader{m: m, seed: maphash.MakeSeed(), generation: netfilter.Generation, inspect: netfilter.InspectIn}
	d := detector{rules: rules.sum, fullSync: rules.askForFullSync, synced: func(ctx context.Context) (string, error) {
		limited, cancel := context.WithTimeout(ctx, grace)
		defer cancel()
		synced, err := lastSync(limited, m, healthURL)
		if err != nil {
			freeLoopback(ctx, m)
		}
		return synced, err
	}}
	d.commands = func() (int64, bool) { return health.Commands(m, component.Proxy) }
	for {
		start := time.Now()
		if d.damaged(ctx) {
			m.Notef("something changed kube-proxy's rules; restarting it, so that it writes them again")
			if err := restart(ctx); err != nil {
				return err
			}
		}
		pause, timer := min(max(time.Second, pauseFactor*time.Since(start)), maxPause), period
		if d.suspect {
			pause, timer = grace, 0
		}
		if err := m.Clock.Sleep(ctx, pause); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-events:
			// By then kube-proxy has finished a sync that writes several tables.
			_ = m.Clock.Sleep(ctx, 200*time.Millisecond)
		case <-time.After(timer):
		}
	}
}

// detector compares the rules with those that kube-proxy's last sync left.
type detector struct {
	rules    func(context.Context) (uint64, error)
	synced   func(context.Context) (string, error)
	fullSync func(context.Context)
	commands func() (ended int64, running bool)

	knownRules uint64
	knownSync  string
	// suspect says that the last look found a difference, and ended is what commands gave then.
	suspect bool
	ended   int64
}

// damaged is true at the second look in a row that finds a difference, if kube-proxy has run no command in between.
// Then it is false until kube-proxy has synced again.
func (d *detector) damaged(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, period)
	defer cancel()
	before, err := d.synced(ctx)
	wasSuspect := d.suspect
	if d.suspect = false; err != nil {
		return false
	}
	rules, err := d.rules(ctx)
	switch after, _ := d.synced(ctx); {
	case err != nil || after != before:
	case after != d.knownSync:
		if rules != d.knownRules {
			d.fullSync(ctx)
		}
		d.knownRules, d.knownSync = rules, after
	case rules != d.knownRules:
		ended, running := d.commands()
		if wasSuspect && !running && ended == d.ended {
			d.knownRules = rules
			return true
		}
		d.suspect, d.ended = true, ended
	}
	return false
}

// lastSync returns a text that changes with each sync of either IP family.
func lastSync(ctx context.Context, m *machine.Machine, url string) (string, error) {
	response, err := m.Request(ctx, &rest.Config{}, http.MethodGet, url)
	if err != nil {
		return "", err
	}
	// The answer's own lastUpdated is always the present time.
	var answer struct {
		Status map[string]struct{ LastUpdated string }
	}
	if err := json.Unmarshal(response.Body, &answer); err != nil || len(answer.Status) == 0 {
		return "", errors.Join(err, errors.New("kube-proxy has not synced yet"))
	}
	return fmt.Sprint(answer.Status), nil
}

// ofKubeProxy matches its chains and the jumps to them. Other programs have chains that begin with KUBE- too.
var ofKubeProxy = regexp.MustCompile(`^(:|-A |-A (INPUT|FORWARD|OUTPUT|PREROUTING|POSTROUTING) .*-j )` +
	`KUBE-(SERVICES|EXTERNAL-SERVICES|NODEPORTS|POSTROUTING|MARK-MASQ|FORWARD|FIREWALL|PROXY-|SV[CL]-|FW-|EXT-|SEP-)`)

// reader sums up kube-proxy's rules, in each of its modes and in both of iptables' back ends.
type reader struct {
	m          *machine.Machine
	seed       maphash.Seed
	generation func() (uint32, error)
	inspect    func(family uint8, table string) netfilter.Inspector

	// last spares an idle node from reading anything.
	last netfilter.Snapshot
	// count is the number of iptables rules, and withCanary holds the programs that listed the canary.
	count      int
	withCanary []string
}

func (r *reader) sum(ctx context.Context) (sum uint64, err error) {
	generation, noNftables := r.generation()
	programs := []string{"iptables-save", "ip6tables-save"}
	if strings.Contains(r.m.Text("/proc/net/ip_tables_names")+r.m.Text("/proc/net/ip6_tables_names"), "nat") {
		programs = append(programs, "iptables-legacy-save", "ip6tables-legacy-save")
	} else if noNftables == nil && generation == r.last.Generation {
		return r.last.Sum, nil
	}
	r.count, r.withCanary = 0, nil
	for _, program := range programs {
		if !r.m.Programs.Has(program) {
			continue
		}
		// A program that always fails, as on a kernel without IPv6, always adds nothing.
		text, _ := r.m.Run(ctx, program)
		if strings.Contains(text, canary) {
			r.withCanary = append(r.withCanary, program)
		}
		for line := range strings.Lines(text) {
			if ofKubeProxy.MatchString(line) && !strings.Contains(line, canary) {
				rule, _, _ := strings.Cut(line, " - [") // A chain's line ends in counters.
				// Each sync writes the Services in another order.
				sum += maphash.String(r.seed, rule)
				r.count++
			}
		}
	}
	for _, family := range []uint8{unix.NFPROTO_IPV4, unix.NFPROTO_IPV6} {
		table, err := r.inspect(family, "kube-proxy")(netfilter.Snapshot{})
		if err != nil && noNftables == nil {
			return 0, err
		}
		sum += table.Sum
	}
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	r.last = netfilter.Snapshot{Generation: generation, Sum: sum}
	return sum, nil
}
