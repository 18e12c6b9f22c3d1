package render

import (
	"fmt"
	"slices"
	"testing"
	"time"

	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"hyperpack/internal/model/component"
	"hyperpack/internal/model/flaglist"
	"hyperpack/internal/model/kubeenv"
)

func planOn(t *testing.T, host Host, text string) *Plan {
	t.Helper()
	env, err := kubeenv.Parse("kube-env", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	host.Name, host.IP = testHost.Name, testHost.IP
	plan, err := Node(testRelease(), env, host)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

func kubeletSettings(t *testing.T, plan *Plan) (config kubeletv1beta1.KubeletConfiguration) {
	t.Helper()
	if err := yaml.UnmarshalStrict(fileAt(t, plan, component.KubeletConfigFile), &config); err != nil {
		t.Fatal(err)
	}
	return config
}

func hasFile(plan *Plan, name string) bool {
	return slices.ContainsFunc(plan.Files, func(file File) bool { return file.Path == name })
}

func TestWhatANodeReserves(t *testing.T) {
	const units, usual = controlPlane + "KUBE_MODE: units\n", "map[memory:512Mi pid:2000] 45s logind"
	for name, each := range map[string]struct {
		env      string
		capacity Capacity
		want     string
	}{
		"a small worker":          {worker, Capacity{MemoryMiB: 460}, "map[memory:64Mi pid:500] 45s logind"},
		"a small control plane":   {controlPlane, Capacity{MemoryMiB: 930}, "map[memory:128Mi pid:1000] 45s logind"},
		"static pods":             {controlPlane, Capacity{MemoryMiB: 3800}, usual},
		"units":                   {units, Capacity{MemoryMiB: 3800}, "map[memory:1024Mi pid:2000] 45s logind"},
		"a worker's units":        {worker + "KUBE_MODE: units", Capacity{MemoryMiB: 3800}, usual},
		"an own reserve":          {worker + "KUBELET_ARGS: --system-reserved=memory=1Gi", Capacity{}, "map[] 45s logind"},
		"the same in a drop-in":   {worker, Capacity{KubeletKeys: []string{"reservedMemory"}}, "map[] 45s logind"},
		"the same in DAEMON_ARGS": {worker, Capacity{KubeletFlags: flaglist.List{flaglist.New("kube-reserved", "")}}, "map[] 45s logind"},
		"own periods": {
			worker, Capacity{MemoryMiB: 3800, KubeletKeys: []string{"shutdownGracePeriodByPodPriority"}}, "map[memory:512Mi pid:2000] 0s",
		},
		"the gate is off": {
			worker + "KUBELET_ARGS: --feature-gates=GracefulNodeShutdown=false", Capacity{MemoryMiB: 3800}, "map[memory:512Mi pid:2000] 0s",
		},
		"a short delay": {worker, Capacity{MemoryMiB: 3800, InhibitDelay: 30 * time.Second}, usual},
		"a long delay":  {worker, Capacity{MemoryMiB: 3800, InhibitDelay: time.Minute}, "map[memory:512Mi pid:2000] 45s"},
	} {
		each.capacity.Reserves = true
		plan := planOn(t, Host{Capacity: each.capacity}, each.env)
		config := kubeletSettings(t, plan)
		got := fmt.Sprint(config.KubeReserved, " ", config.ShutdownGracePeriod.Duration)
		if hasFile(plan, LogindFile) {
			got += " logind"
		}
		if got != each.want || config.PodPidsLimit == nil {
			t.Errorf("%s: got %q and the limit %v, want %q", name, got, config.PodPidsLimit, each.want)
		}
	}
}
