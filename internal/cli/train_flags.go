package cli

import (
	"cmp"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/braid-ml/braid/internal/dashboard"
)

// maxLocal bounds --trainers, --shards and --threads, so that a slip does not swamp the machine.
const maxLocal = 256

// trainFlags are the flags that every model takes.
type trainFlags struct {
	networkFlags
	modeFlags
	checkpoints         checkpointFlags
	replicas            int
	out, job, partOf    string
	http                string
	epochs, threads     int
	trainers, shards    int
	seed                uint64
	json, resume, fresh bool

	// What resolve derives.
	launch      bool     // --trainers, --shards or --replicas was given
	cluster     []string // the seeds; none for the embedded shard
	part, parts int      // an extra trainer has a random part, and 0 parts
	epochsGiven bool
}

func (f *trainFlags) add(cmd *cobra.Command, defaultEpochs int) {
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "`DIR` to save the model in")
	flags.IntVar(&f.epochs, "epochs", defaultEpochs, "passes over the data")
	flags.Uint64Var(&f.seed, "seed", 1, "seed of the initial values and of sampling")
	flags.IntVar(&f.threads, "threads", 0, "threads in each trainer (default its share of the cores, up to 4; 1 under sync, half-async and diloco)")
	flags.BoolVar(&f.json, "json", false, "print the result as one JSON object")
	flags.IntVar(&f.trainers, "trainers", 1, "start `N` trainer processes on this machine")
	flags.IntVar(&f.shards, "shards", 1, "start `S` shard processes on this machine")
	flags.IntVar(&f.replicas, "replicas", 1, "`N` copies of each partition on those shards; with 2, a shard that dies is replaced")
	flags.StringVar(&f.job, "job", cmd.Name(), "`NAME` that the trainers of one model share")
	flags.StringVar(&f.partOf, "part", "0/1", "be trainer `I/N` in a cluster, counting from 0, or \"extra\" to help a run; part 0 writes --out")
	flags.BoolVar(&f.resume, "resume", false, "go on from the values and the data position that the cluster, or else --checkpoint-dir, holds for this job")
	flags.BoolVar(&f.fresh, "fresh", false, "drop the values that the cluster holds for this job, or set aside those in --checkpoint-dir")
	flags.StringVar(&f.http, "http", "", httpUsage)
	f.networkFlags.add(cmd, "")
	f.modeFlags.add(cmd)
	f.checkpoints.add(cmd)
}

// resolve refuses values that make no sense, alone or together, and works out how to run.
func (f *trainFlags) resolve(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	if err := f.modeFlags.resolve(cmd); err != nil {
		return err
	}
	if f.cluster, err = f.networkFlags.resolve(cmd); err != nil {
		return err
	}
	if err := cmp.Or(refuseEmpty(cmd, "http"), f.checkValues(given), checkReplicas(f.replicas)); err != nil {
		return err
	}
	if err := f.place(given); err != nil {
		return err
	}
	f.epochsGiven = given("epochs")
	if f.part, f.parts, err = parsePart(f.partOf); err != nil {
		return err
	}
	if f.out == "" && f.part == 0 {
		return invalid("--out is missing; name the folder to save the model in")
	}
	if err := f.fitMode(given); err != nil {
		return err
	}
	if f.checkpoints.Dir != "" && f.part == 0 && absolute(f.checkpoints.Dir) == absolute(f.out) {
		return invalid("--out and --checkpoint-dir are one folder, where the model would hide the checkpoints; give each its own")
	}
	if err := f.checkpoints.resolve(cmd); err != nil { // last, since it makes the folder
		return err
	}
	if child := launched(cmd.Context()); child != nil {
		f.launch, f.cluster, f.part, f.parts = false, child.Seeds, child.Part, child.Parts
		f.checkpoints, f.fresh = checkpointFlags{}, false // the shards save and restore
		f.http = ""                                       // the launcher has put it in the environment, with a port that is not 0
	}
	return nil
}

func absolute(path string) string {
	path, _ = filepath.Abs(path) // without a working directory, saving will fail by a better name
	return path
}

// place works out where training runs, and refuses the flags that have no meaning there.
func (f *trainFlags) place(given func(string) bool) error {
	if given("replicas") && !given("trainers") && !given("shards") && len(f.cluster) > 0 {
		return invalid(`--replicas is for the shards that this command starts; to replicate a cluster, give it to "braid shard"`)
	}
	if f.launch = given("trainers") || given("shards") || given("replicas"); f.launch {
		f.cluster = nil
	}
	if f.replicas > f.shards {
		if given("shards") {
			return invalid("--replicas %d keeps each copy on a different shard, so --shards %d is too few; raise it, or leave it out", f.replicas, f.shards)
		}
		f.shards = f.replicas
	}
	for _, name := range []string{"join", "part", "bind", "advertise", "insecure"} {
		switch {
		case given(name) && f.launch:
			return invalid("--%s is for a trainer that joins a cluster, while --trainers and --shards start one on this machine; give one or the other", name)
		case given(name) && len(f.cluster) == 0:
			return invalid("--%s is for a trainer that joins a cluster; add --join, or set BRAID_SEEDS", name)
		}
	}
	if len(f.cluster) > 0 {
		return nil
	}
	for _, name := range []string{"resume", "fresh"} {
		if given(name) && f.checkpoints.Dir == "" {
			return invalid("--%s is about an earlier run, which a cluster or a folder of checkpoints holds; add --join or --checkpoint-dir", name)
		}
	}
	for _, name := range securityFlagNames {
		if given(name) && !f.launch && (name != "secret-file" || f.http == "" && os.Getenv(dashboard.Variable) == "") {
			return invalid("--%s secures traffic between processes, and this run has only one; add --join or --trainers, or leave it out", name)
		}
	}
	return nil
}

func (f *trainFlags) checkValues(given func(string) bool) error {
	for _, count := range []struct {
		name  string
		value int
	}{{"trainers", f.trainers}, {"shards", f.shards}, {"threads", f.threads}} {
		if given(count.name) && (count.value < 1 || count.value > maxLocal) {
			return invalid("--%s must be from 1 to %d, got %d", count.name, maxLocal, count.value)
		}
	}
	switch {
	case f.epochs < 1:
		return invalid("--epochs must be at least 1, got %d", f.epochs)
	case f.job == "":
		return invalid("--job is empty; give the job a name")
	case f.resume && f.fresh:
		return invalid("--resume keeps the job's values and --fresh drops them; give one or the other")
	}
	return nil
}

// fitMode checks the mode against the number of trainers, and settles that of threads.
func (f *trainFlags) fitMode(given func(string) bool) error {
	switch {
	case len(f.cluster) > 0 && f.parts > 0 && f.quorum > f.parts:
		return invalid("--quorum %d is more than the %d of --part %s, so no round could reach it; lower it, or add parts", f.quorum, f.parts, f.partOf)
	case len(f.cluster) == 0 && f.quorum > f.trainers:
		return invalid("--quorum %d is more than --trainers %d, so no round could reach it; lower it, or add trainers", f.quorum, f.trainers)
	case f.inRounds() && f.threads > 1:
		return invalid("--threads %d cannot go with --mode %s, whose rounds take one step at a time from each trainer; leave it out, and add trainers instead", f.threads, f.modeName)
	case f.inRounds():
		f.threads = 1
	case !given("threads"):
		// Every thread trains on values that are a little old, so more of them cost quality.
		f.threads = min(max(runtime.GOMAXPROCS(0)/f.trainers, 1), 4)
	}
	return nil
}

func parsePart(text string) (part, parts int, err error) {
	if text == "extra" {
		return 1<<30 + rand.IntN(1<<30), 0, nil
	}
	i, n, _ := strings.Cut(text, "/")
	if part, err = strconv.Atoi(i); err == nil {
		parts, err = strconv.Atoi(n)
	}
	if err != nil || part < 0 || part >= parts {
		return 0, 0, invalid("--part must be I/N with I from 0 to N-1, such as 0/2 and 1/2, or extra; got %q", text)
	}
	return part, parts, nil
}
