package deploy_test

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"

	"github.com/braid-ml/braid/internal/membership/dnstest"
)

const domain = "ml.svc.cluster.local"

// kubelet stands in for Kubernetes. Host 0 serves DNS and probes. Each pod gets a new address, which goes silent after it.
type kubelet struct {
	*network
	names     *dnstest.Server
	service   string
	published map[int]netip.Addr
	secret    *core.Secret
	used      int
}

type pod struct {
	*process
	spec core.Container
	host int
}

func newKubelet(t *testing.T) *kubelet {
	k := &kubelet{network: newNetwork(t, 32), published: map[int]netip.Addr{}, secret: manifest[*core.Secret](t)}
	k.service = manifest[*core.Service](t).Name + "." + domain
	var c net.PacketConn
	check(t, k.Hosts[0].Do(func() (err error) {
		c, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(k.Hosts[0].Addr, 53)))
		return err
	}))
	k.names = dnstest.Serve(c)
	t.Cleanup(func() { check(t, k.names.Close()) })
	return k
}

// volume returns where a pod's files under a mount path lie. They outlive it, and the rest of its root is read-only.
func (k *kubelet) volume(name, path string) string {
	dir := filepath.Join(k.dir, name, path)
	check(k.t, os.MkdirAll(dir, 0o755), os.Chown(dir, int(image.user.Uid), int(image.user.Gid)))
	return dir
}

func (k *kubelet) run(name string, index int, spec core.Container, more ...string) *pod {
	k.t.Helper()
	k.used++
	root := filepath.Join(k.dir, name)
	write(k.t, filepath.Join(root, "etc/resolv.conf"), fmt.Sprintf("search %s svc.cluster.local\nnameserver %s\noptions ndots:5\n", domain, k.Hosts[0].Addr))
	for _, mount := range spec.VolumeMounts {
		k.volume(name, mount.MountPath)
	}
	fields := map[string]string{
		"spec.nodeName": nodeName(index),
		"metadata.annotations['" + batch.JobCompletionIndexAnnotation + "']": fmt.Sprint(index),
	}
	cmd := container(k.t, root, slices.Concat(spec.Args, more)...)
	for _, v := range spec.Env {
		switch from := v.ValueFrom; {
		case from == nil:
		case from.FieldRef != nil:
			v.Value = fields[from.FieldRef.FieldPath]
		case from.SecretKeyRef.Name == k.secret.Name:
			v.Value = k.secret.StringData[from.SecretKeyRef.Key]
		}
		cmd.Env = append(cmd.Env, v.Name+"="+v.Value)
		for i, arg := range cmd.Args {
			cmd.Args[i] = strings.ReplaceAll(arg, "$("+v.Name+")", v.Value)
		}
	}
	return &pod{k.start(k.used, cmd), spec, k.used}
}

func (k *kubelet) publish(pods ...*pod) {
	for _, p := range pods {
		k.published[p.host] = k.Hosts[p.host].Addr
	}
	k.names.Set(k.service, slices.Collect(maps.Values(k.published))...)
}

// remove deletes pods, whose addresses stay in DNS, as in a cache.
func (k *kubelet) remove(pods ...*pod) {
	k.t.Helper()
	for _, p := range pods {
		p.terminate()
	}
	for _, p := range pods {
		p.succeeds()
		k.unplug(p.host)
	}
}

func (k *kubelet) passes(p *pod, probe *core.Probe) bool {
	port := p.spec.Ports[slices.IndexFunc(p.spec.Ports, func(port core.ContainerPort) bool { return port.Name == probe.HTTPGet.Port.StrVal })]
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, network, addr string) (c net.Conn, err error) {
		err = k.Hosts[0].Do(func() (err error) {
			c, err = new(net.Dialer).DialContext(ctx, network, addr)
			return err
		})
		return c, err
	}}}
	response, err := client.Get(fmt.Sprintf("http://%s:%d%s", k.Hosts[p.host].Addr, port.ContainerPort, probe.HTTPGet.Path))
	if err != nil {
		return false
	}
	response.Body.Close()
	return response.StatusCode == http.StatusOK
}

func (k *kubelet) awaitReady(pods ...*pod) {
	k.t.Helper()
	for _, p := range pods {
		for _, probe := range []*core.Probe{p.spec.StartupProbe, p.spec.ReadinessProbe, p.spec.LivenessProbe} {
			eventually(k.t, probe.HTTPGet.Path, func() bool {
				if p.ended() {
					k.t.Fatalf("%q has ended", p.cmd.Args)
				}
				return k.passes(p, probe)
			})
		}
	}
}

func TestPodsFormTrainUpdateAndRestore(t *testing.T) {
	k, set, job := newKubelet(t), manifest[*apps.StatefulSet](t), manifest[*batch.Job](t)
	shardSpec, trainerSpec := set.Spec.Template.Spec.Containers[0], job.Spec.Template.Spec.Containers[0]
	shard := func(i int) *pod { return k.run(fmt.Sprint(set.Name, i), i, shardSpec, "--checkpoint-every=1s") }
	trainer := func(i int, more ...string) *pod {
		write(t, filepath.Join(k.volume(fmt.Sprint(job.Name, i), "data"), "clicks.csv"), clicks)
		return k.run(fmt.Sprint(job.Name, i), i, trainerSpec, append(more, "--json")...)
	}
	all := func(count int32, start func(int) *pod) (pods []*pod) {
		for i := range int(count) {
			pods = append(pods, start(i))
		}
		return pods
	}

	shard(0).prints("^braid: BRAID_SECRET is shorter")
	k.secret.StringData["secret"] = secret

	t.Log("all pods start before the Service's name exists")
	shards, trainers := all(*set.Spec.Replicas-1, shard), all(*job.Spec.Completions, func(i int) *pod { return trainer(i) })
	eventually(t, "a lookup", func() bool { return k.names.Missed(k.service) })
	k.publish(shards...)
	shards[0].prints("2 of 3 shards have met")
	for _, p := range append(trainers, shards...) {
		if !k.passes(p, p.spec.LivenessProbe) || k.passes(p, p.spec.ReadinessProbe) {
			t.Fatalf("%q should be alive, and not ready, while a shard is missing", p.cmd.Args)
		}
	}
	shards = append(shards, shard(len(shards)))
	k.publish(shards...)
	k.awaitReady(shards...)
	for _, p := range trainers {
		p.succeeds()
	}
	if r := decode[result](t, trainers[0].text()); r.Examples != 3*clickLines || r.MissingParts != nil {
		t.Fatalf("the result is %+v", r)
	}
	checkModel(t, k.volume(job.Name+"0", "data"))

	t.Log("every shard and a trainer are replaced during training")
	trainers = all(*job.Spec.Completions, func(i int) *pod { return trainer(i, "--epochs=100000") })
	k.awaitReady(trainers...)
	trainers[1].prints("^training: .*loss")
	for i := range slices.Backward(shards) {
		k.remove(shards[i])
		shards[i].prints("^drained")
		shards[i] = shard(i)
		k.publish(shards[i])
		k.awaitReady(shards[i])
	}
	k.remove(trainers[1])
	trainers[1] = trainer(1)
	trainers[1].prints("^training: .*loss")
	asking := core.Container{Env: shardSpec.Env, Args: []string{"status", "--wait", "--expect=3", "--json"}}
	got := decode[status](t, k.run("status", 0, asking).succeeds())
	if got.Losses > 0 || got.Replicas != 2 || !strings.HasPrefix(got.Shards[0].Host, "node") {
		t.Fatalf("the status is %+v", got)
	}
	k.remove(trainers...)
	if r := decode[result](t, trainers[0].text()); r.Ledger.Accepted == 0 || r.Ledger.Applied != r.Ledger.Accepted || r.MissingParts != nil {
		t.Fatalf("the result is %+v", r)
	}

	t.Log("all shards are deleted at once, and their successors restore the job")
	for i := range shards {
		eventually(t, "a shard's checkpoint", func() bool {
			found, _ := filepath.Glob(filepath.Join(k.dir, fmt.Sprint(set.Name, i), "checkpoints/job-clicks/checkpoint-*.json"))
			return len(found) > 0
		})
	}
	k.remove(shards...)
	shards = all(*set.Spec.Replicas, shard)
	k.publish(shards...)
	k.awaitReady(shards...)
	data := k.volume("saving", "data")
	write(t, filepath.Join(data, "clicks.csv"), clicks)
	eventually(t, "the restore", func() bool {
		return slices.ContainsFunc(shards, func(p *pod) bool { return strings.Contains(p.text(), "restored a checkpoint") })
	})
	asking.Args = []string{"checkpoint", "clicks", "--out=/data/model"}
	k.run("saving", 0, asking).succeeds()
	checkModel(t, data)
}
