package deploy_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Kubernetes' own API server and controllers validate the manifests, and make the pods. No node runs those.
func TestAPIServerAdmitsThePods(t *testing.T) {
	needs(t, "etcd", "kube-apiserver", "kube-controller-manager", "kubectl", "openssl")
	n := newNetwork(t, 2)
	check(t, os.CopyFS(filepath.Join(n.dir, "kubernetes"), os.DirFS("kubernetes")))
	write(t, filepath.Join(n.dir, "tokens"), "test,admin,1,system:masters\n")
	write(t, filepath.Join(n.dir, "kubeconfig"), `{kind: Config, apiVersion: v1, current-context: test,
  clusters: [{name: test, cluster: {server: "https://127.0.0.1:6443", insecure-skip-tls-verify: true}}],
  users: [{name: test, user: {token: test}}], contexts: [{name: test, context: {cluster: test, user: test}}]}`)
	start := func(line string) *process {
		return n.start(0, n.command(0, append([]string{"env", "HOME=" + n.dir, "KUBECONFIG=kubeconfig"}, strings.Fields(line)...)...))
	}
	shows := func(line, want string) {
		t.Helper()
		eventually(t, line+" to show "+want, func() bool {
			p := start(line)
			<-p.exited
			return strings.Join(strings.Fields(p.text()), " ") == want
		})
	}
	start("openssl genrsa -out key").succeeds()
	start("etcd --unsafe-no-fsync --log-level error")
	start(`kube-apiserver --etcd-servers http://127.0.0.1:2379 --cert-dir . --token-auth-file tokens --advertise-address 192.0.2.1
		--service-account-key-file key --service-account-signing-key-file key --service-account-issuer test`)
	shows("kubectl get --raw /readyz", "ok")
	start("kube-controller-manager --kubeconfig kubeconfig --leader-elect=false --secure-port 0 --controllers statefulset,job,serviceaccount,disruption")
	start("kubectl label namespace default pod-security.kubernetes.io/enforce=restricted").succeeds()
	start("kubectl apply --validate=strict --warnings-as-errors -f kubernetes").succeeds()

	// No pod is ready, and yet all exist.
	const names = " --no-headers -o custom-columns=:.spec.hostname"
	shows("kubectl get pods"+names, "braid-clicks-0 braid-clicks-1 braid-clicks-2 braid-shards-0 braid-shards-1 braid-shards-2")
	shows("kubectl get poddisruptionbudget braid-shards -o jsonpath={.status.desiredHealthy}", "2")
}
