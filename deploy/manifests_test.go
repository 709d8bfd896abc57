package deploy_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apps "k8s.io/api/apps/v1"
	batch "k8s.io/api/batch/v1"
	core "k8s.io/api/core/v1"
	policy "k8s.io/api/policy/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/yaml"
)

func decodeStrictly(text string) (objects []runtime.Object, err error) {
	scheme, groups := runtime.NewScheme(), runtime.NewSchemeBuilder(apps.AddToScheme, batch.AddToScheme, core.AddToScheme, policy.AddToScheme)
	if err := groups.AddToScheme(scheme); err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme, serializer.EnableStrict).UniversalDeserializer()
	for documents := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		object, _, err := decoder.Decode(document, nil, nil)
		if err != nil {
			return nil, err
		}
		objects = append(objects, object)
	}
}

// manifest returns the one object of its type in kubernetes/.
func manifest[T runtime.Object](t *testing.T) T {
	t.Helper()
	paths, err := filepath.Glob("kubernetes/*.yaml")
	check(t, err)
	var found []T
	for _, path := range paths {
		objects, err := decodeStrictly(read(t, path))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		for _, object := range objects {
			if object, ok := object.(T); ok {
				found = append(found, object)
			}
		}
	}
	if len(found) != 1 {
		t.Fatalf("there are %d of %T, want 1", len(found), found)
	}
	return found[0]
}

func TestDecodingIsStrict(t *testing.T) {
	for right, wrong := range map[string]string{
		"timeoutSeconds: 3":  "timeoutSecs: 3",
		"clusterIP":          "clusterIp",
		"minReadySeconds":    "replicas",
		"value: \"braid-sha": "value: 7946, other: \"",
	} {
		if _, err := decodeStrictly(strings.Replace(read(t, "kubernetes/shards.yaml"), right, wrong, 1)); err == nil {
			t.Errorf("%q passes for %q", wrong, right)
		}
	}
}

func TestManifestsAgree(t *testing.T) {
	service, set, job := manifest[*core.Service](t), manifest[*apps.StatefulSet](t), manifest[*batch.Job](t)
	budget := manifest[*policy.PodDisruptionBudget](t)
	shard, trainer := set.Spec.Template.Spec.Containers[0], job.Spec.Template.Spec.Containers[0]
	onlyShards := func(s *meta.LabelSelector) bool {
		selector, err := meta.LabelSelectorAsSelector(s)
		return err == nil && selector.Matches(labels.Set(set.Spec.Template.Labels)) && !selector.Matches(labels.Set(job.Spec.Template.Labels))
	}
	var drain time.Duration
	for _, arg := range shard.Args {
		if value, ok := strings.CutPrefix(arg, "--drain-timeout="); ok {
			drain, _ = time.ParseDuration(value)
		}
	}
	for claim, holds := range map[string]bool{
		"the Service is the set's, and headless":       service.Name == set.Spec.ServiceName && service.Spec.ClusterIP == core.ClusterIPNone,
		"shards find each other before they are ready": service.Spec.PublishNotReadyAddresses && set.Spec.PodManagementPolicy == apps.ParallelPodManagement,
		"the Service selects the shards":               onlyShards(&meta.LabelSelector{MatchLabels: service.Spec.Selector}),
		"the set selects the shards":                   onlyShards(set.Spec.Selector),
		"one shard is disrupted at a time":             onlyShards(budget.Spec.Selector) && budget.Spec.MaxUnavailable.IntValue() == 1,
		"shards expect the whole set":                  slices.Contains(shard.Args, fmt.Sprint("--expect=", *set.Spec.Replicas)),
		"a drain ends within the grace period":         drain > 0 && drain < time.Duration(*set.Spec.Template.Spec.TerminationGracePeriodSeconds)*time.Second,
		"all parts run at once":                        *job.Spec.CompletionMode == batch.IndexedCompletion && *job.Spec.Parallelism == *job.Spec.Completions,
		"there is a pod for each part":                 slices.Contains(trainer.Args, fmt.Sprint("--part=$(PART)/", *job.Spec.Completions)),
		"trainers can write to /tmp":                   slices.ContainsFunc(trainer.VolumeMounts, func(m core.VolumeMount) bool { return m.MountPath == "/tmp" }),
		"all run one image":                            shard.Image == trainer.Image,
	} {
		if !holds {
			t.Errorf("it is not so that %s", claim)
		}
	}
}
