// Command modes measures what each mode costs in quality, time and bytes, with
// real processes, and prints each target beside its figure.
//
//	go run ./bench/modes [-only word2vec,ctr,fashion,slow-link,straggler,curves] [-check]
//
// An experiment is made of named runs. -runs and -trainers choose among them, and flags
// after -- go to every run that is not a baseline, behind its own:
//
//	go run ./bench/modes -only word2vec -runs geo -trainers 4 -seeds 1 -- --geo-steps 20
//	go run ./bench/modes -only fashion -runs sync,diloco -- --geo-steps 40 --compress fp16
//	go run ./bench/modes -score vectors/vectors.txt
//
// word2vec, ctr and slow-link run "braid train". The others run trainers of their own,
// which take its flags for modes and compression, and --compress-flush too.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// options are the command's flags.
type options struct {
	only, runs, sets      []string
	trainers              []int
	extra                 []string
	seeds, epochs, shards int
	check, verbose        bool
	asyncFor, curveFor    time.Duration
	pacedFor              time.Duration

	json, plots, score          string
	braid, data, images, corpus string
}

// bench is what the experiments share.
type bench struct {
	options
	report
	root, temp string // the module's folder, and one that is removed at the end
	experiment string // the one under way
}

var experiments = map[string]func(*bench, context.Context) error{
	"word2vec": (*bench).word2vec, "ctr": (*bench).ctr, "fashion": (*bench).fashion,
	"slow-link": (*bench).slowLink, "straggler": (*bench).straggler, "curves": (*bench).curves,
}

const everything = "word2vec,ctr,fashion,slow-link,straggler,curves"

// errSkip marks the lack of something that an experiment needs.
var errSkip = errors.New("skipped")

func main() {
	log.SetFlags(0)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	var err error
	if task := os.Getenv(taskVariable); task != "" {
		err = work(ctx, task)
	} else {
		err = command(ctx)
	}
	stop()
	if err != nil {
		log.Fatal("modes: ", err)
	}
}

func parseOptions() (o options, err error) {
	only := flag.String("only", everything, "the `experiments` to run")
	runs := flag.String("runs", "", "the `names` of the runs to make, such as geo,paddle (default the usual ones)")
	trainers := flag.String("trainers", "", "`counts` of trainers, such as 4,8, in place of each run's own")
	sets := flag.String("sets", "a9a,adult,imdb", "ctr: the data `sets`")
	flag.IntVar(&o.seeds, "seeds", 3, "how many seeds each figure is the mean of")
	flag.IntVar(&o.epochs, "epochs", 0, "passes over the data, in baselines too (default 5, and 3 for ctr)")
	flag.IntVar(&o.shards, "shards", 1, "shard processes")
	flag.BoolVar(&o.check, "check", false, "exit with status 1 if a target is missed or an experiment skipped")
	flag.BoolVar(&o.verbose, "v", false, "show what the processes log")
	flag.DurationVar(&o.asyncFor, "async-for", time.Minute, "slow-link: stop async after this, and extrapolate; 0 runs it whole")
	flag.DurationVar(&o.curveFor, "curve-for", 30*time.Second, "curves: the longest that a run trains")
	flag.DurationVar(&o.pacedFor, "paced-for", 4*time.Second, "straggler: how long a run lasts")
	flag.StringVar(&o.json, "json", "", "write every run and target to this `file`")
	flag.StringVar(&o.plots, "plots", "", "curves: the `folder` for the plots (default the module's docs)")
	flag.StringVar(&o.score, "score", "", "only print the WordSim-353 score of this vectors.txt `file`")
	flag.StringVar(&o.braid, "braid", "", "the braid `binary` (default one built from the module)")
	flag.StringVar(&o.data, "data", "", "the `folder` of data sets (default ../shared/data, from the module)")
	flag.StringVar(&o.images, "images", "/usr/share/datasets/fashion-mnist", "the `folder` of Fashion-MNIST")
	flag.StringVar(&o.corpus, "corpus", "", "a text `file` in place of the dictionary")
	flag.Parse()

	o.only, o.runs, o.sets, o.extra = list(*only), list(*runs), list(*sets), flag.Args()
	if len(o.only) == 0 || slices.ContainsFunc(o.only, func(name string) bool { return experiments[name] == nil }) {
		return o, fmt.Errorf("-only %q: want some of %s", *only, everything)
	}
	for _, text := range list(*trainers) {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > 128 {
			return o, fmt.Errorf("-trainers %q: want counts from 1 to 128, such as 4,16", *trainers)
		}
		o.trainers = append(o.trainers, n)
	}
	switch {
	case o.seeds < 1 || o.shards < 1 || o.curveFor <= 0 || o.pacedFor <= 0:
		return o, errors.New("-seeds, -shards, -curve-for and -paced-for must be above 0")
	case o.epochs < 0 || o.asyncFor < 0:
		return o, errors.New("-epochs and -async-for must not be negative")
	case len(o.extra) > 0 && !strings.HasPrefix(o.extra[0], "-"):
		return o, fmt.Errorf("%q is not a flag; name experiments with -only", o.extra[0])
	}
	return o, nil
}

func list(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func command(ctx context.Context) (err error) {
	b := new(bench)
	if b.options, err = parseOptions(); err != nil {
		return err
	}
	dir, err := output(exec.CommandContext(ctx, "go", "list", "-f", "{{.Module.Dir}}", "github.com/braid-ml/braid/optim"))
	if err != nil {
		return fmt.Errorf("run this inside braid's module: %w", err)
	}
	if b.root = strings.TrimSpace(string(dir)); b.data == "" {
		b.data = filepath.Join(b.root, "../shared/data")
	}
	if b.score != "" {
		return b.printScore()
	}
	if b.temp, err = os.MkdirTemp("", "braid-modes-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.temp)

	b.Machine = fmt.Sprintf("%s %s/%s, %d cores", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	b.Args = os.Args[1:]
	fmt.Println(b.Machine)
	for _, b.experiment = range b.only {
		fmt.Printf("\n== %s\n", b.experiment)
		err := experiments[b.experiment](b, ctx)
		if errors.Is(err, errSkip) {
			fmt.Println(err)
			b.Skipped = append(b.Skipped, b.experiment)
			err = nil
		}
		if ctx.Err() != nil {
			err = errors.New("interrupted")
		}
		if err := errors.Join(err, b.save(b.json)); err != nil {
			return fmt.Errorf("%s: %w", b.experiment, err)
		}
	}
	return b.conclude(b.check)
}
