package cli

import (
	"runtime"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
)

// maxLocal bounds --trainers, --shards and --threads, so that a slip does not swamp the machine.
const maxLocal = 256

// trainFlags are the flags that every model takes.
type trainFlags struct {
	networkFlags
	out, mode, job, partOf string
	epochs, threads        int
	trainers, shards       int
	seed                   uint64
	json, resume, fresh    bool

	// What resolve derives.
	launch      bool     // --trainers or --shards was given
	cluster     []string // the seeds; none for the embedded shard
	part, parts int
}

func (f *trainFlags) add(cmd *cobra.Command, defaultEpochs int) {
	flags := cmd.Flags()
	flags.StringVar(&f.out, "out", "", "`DIR` to save the model in")
	flags.IntVar(&f.epochs, "epochs", defaultEpochs, "passes over the data")
	flags.Uint64Var(&f.seed, "seed", 1, "seed of the initial values and of sampling")
	flags.IntVar(&f.threads, "threads", 0, "threads in each trainer (default its share of the cores, up to 4)")
	flags.StringVar(&f.mode, "mode", "async", "how trainers share updates: async")
	flags.BoolVar(&f.json, "json", false, "print the result as one JSON object")
	flags.IntVar(&f.trainers, "trainers", 1, "start `N` trainer processes on this machine")
	flags.IntVar(&f.shards, "shards", 1, "start `S` shard processes on this machine")
	flags.StringVar(&f.job, "job", cmd.Name(), "`NAME` that the trainers of one model share")
	flags.StringVar(&f.partOf, "part", "0/1", "be trainer `I/N` in a cluster, counting from 0; part 0 writes --out")
	flags.BoolVar(&f.resume, "resume", false, "go on from the values that the cluster holds for this job")
	flags.BoolVar(&f.fresh, "fresh", false, "drop the values that the cluster holds for this job")
	f.networkFlags.add(cmd, "")
}

// resolve refuses values that make no sense, alone or together, and works out how to run.
func (f *trainFlags) resolve(cmd *cobra.Command) (err error) {
	given := cmd.Flags().Changed
	if f.cluster, err = f.seeds(cmd); err != nil {
		return err
	}
	if err := f.checkValues(given); err != nil {
		return err
	}
	if f.launch = given("trainers") || given("shards"); f.launch {
		f.cluster = nil
	}
	for _, name := range []string{"join", "part", "resume", "fresh", "bind", "advertise", "insecure"} {
		switch {
		case given(name) && f.launch:
			return invalid("--%s is for a trainer that joins a cluster, while --trainers and --shards start one on this machine; give one or the other", name)
		case given(name) && len(f.cluster) == 0:
			return invalid("--%s is for a trainer that joins a cluster; add --join, or set BRAID_SEEDS", name)
		}
	}
	if f.part, f.parts, err = parsePart(f.partOf); err != nil {
		return err
	}
	if f.out == "" && f.part == 0 {
		return invalid("--out is missing; name the folder to save the model in")
	}
	if !given("threads") {
		// Every thread trains on values that are a little old, so more of them cost quality.
		f.threads = min(max(runtime.GOMAXPROCS(0)/f.trainers, 1), 4)
	}
	if child := launched(cmd.Context()); child != nil {
		f.launch, f.cluster, f.part, f.parts = false, []string{child.Seed}, child.Part, child.Parts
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
	case f.mode != "async":
		return invalid("unknown --mode %q; the valid values are: async", f.mode)
	case f.job == "":
		return invalid("--job is empty; give the job a name")
	case f.resume && f.fresh:
		return invalid("--resume keeps the job's values and --fresh drops them; give one or the other")
	}
	return nil
}

func parsePart(text string) (part, parts int, err error) {
	i, n, _ := strings.Cut(text, "/")
	if part, err = strconv.Atoi(i); err == nil {
		parts, err = strconv.Atoi(n)
	}
	if err != nil || part < 0 || part >= parts {
		return 0, 0, invalid("--part must be I/N with I from 0 to N-1, such as 0/2 and 1/2; got %q", text)
	}
	return part, parts, nil
}
