package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/status"
)

const postPrefix = "train/part/"

// board is how the parts of a run hear of each other: each keeps one blob, its post.
type board struct {
	comm *communicator.Communicator
	job  string
	part int
	own  post

	present atomic.Int64 // how many trainers the job had at the last look
}

type post struct {
	Run     uint64 `json:"run"`     // blobs outlive their run, in the cluster and in checkpoints
	Trainer string `json:"trainer"` // random; tells two claims to one part apart
	Parts   int    `json:"parts"`   // 0 for an extra trainer
	Mode    string `json:"mode"`    // as flags

	Earlier tally `json:"earlier"` // the work of those that had this part, and were interrupted

	// One of these is set when the part ends.
	Work  *tally `json:"work,omitempty"`
	Error string `json:"error,omitempty"`

	Report *status.Report `json:"report,omitempty"` // goes with Work, for the page beside the model
}

func (p post) training() bool { return p.Work == nil && p.Error == "" }

func (p post) clashes(other post) bool {
	return p.Parts != other.Parts && p.Parts > 0 && other.Parts > 0
}

func newBoard(comm *communicator.Communicator, job communicator.JobInfo, part, parts int, mode string) *board {
	return &board{comm: comm, job: job.Name, part: part, own: post{Run: job.Run, Trainer: rand.Text(), Parts: parts, Mode: mode}}
}

// claim takes this trainer's part. It may take over from a trainer that is gone, which a launcher knows before the job does.
func (b *board) claim(ctx context.Context, launched bool) error {
	posts, trainers, err := b.read(ctx, func(int) bool { return true })
	if err != nil {
		return err
	}
	training := 0
	for part, p := range posts {
		if p.clashes(b.own) {
			return b.disagree(part, p)
		}
		if p.training() {
			training++
		}
	}
	p, taken := posts[b.part]
	if b.own.Earlier = p.Earlier; p.Work != nil {
		b.own.Earlier.add(*p.Work)
	}
	switch {
	case launched:
	case taken && p.training() && trainers > training:
		return invalid("another trainer is part %d of job %q; give each its own --part, or try again in 15 s if that one has just died", b.part, b.job)
	case taken && p.Work != nil && !p.Work.Interrupted:
		return invalid("part %d of job %q has already finished; give each trainer its own --part", b.part, b.job)
	}
	return b.write(ctx)
}

// checkMode refuses a mode other than that of the parts that are in. It follows claim, so of two
// parts that start in the same instant at least one sees the other.
func (b *board) checkMode(ctx context.Context) error {
	posts, _, err := b.read(ctx, func(part int) bool { return part != b.part })
	for _, part := range slices.Sorted(maps.Keys(posts)) {
		if p := posts[part]; p.Error == "" && p.Mode != b.own.Mode {
			return invalid("part %d of job %q was given %s, but part %d has %s; give all parts the same", b.part, b.job, b.own.Mode, part, p.Mode)
		}
	}
	return err
}

// watch returns a reason to stop training once there is one.
// Reading a post also fetches the model's changes, which is costly on a slow
// link, so once training has begun it reads them only when trainers have come or gone.
func (b *board) watch(ctx context.Context, training *atomic.Bool) error {
	trainers := 0
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(time.Second / 2):
		}
		now, err := b.count(ctx)
		if err == nil && (now != trainers || !training.Load()) {
			trainers, err = now, b.check(ctx)
		}
		if err != nil {
			return err
		}
	}
}

// count finds out how many trainers the job has.
func (b *board) count(ctx context.Context) (int, error) {
	job, err := b.comm.Job(ctx)
	if err == nil {
		b.present.Store(int64(job.Trainers))
	}
	return job.Trainers, err
}

// check finds what claim cannot: a trainer that claimed in the same instant, and part 0's failure.
func (b *board) check(ctx context.Context) error {
	posts, _, err := b.read(ctx, func(part int) bool { return part == 0 || part == b.part })
	first, begun := posts[0]
	switch {
	case err != nil:
		return err
	case posts[b.part].Trainer != b.own.Trainer:
		return invalid("another trainer is part %d of job %q too; give each its own --part", b.part, b.job)
	case begun && first.clashes(b.own):
		return b.disagree(0, first)
	case first.Error != "":
		return fmt.Errorf("part 0, which would save the model, has stopped: %s", first.Error)
	}
	return nil
}

func (b *board) disagree(part int, p post) error {
	return invalid("this trainer is --part %d/%d, but job %q has a --part %d/%d; give all the same number of parts", b.part, b.own.Parts, b.job, part, p.Parts)
}

func (b *board) finish(ctx context.Context, work tally, report *status.Report) error {
	if err := b.check(ctx); err != nil {
		return err
	}
	b.own.Work, b.own.Report = &work, report
	return b.write(ctx)
}

// fail tells the others why this part stopped, if it is still ours and they can still hear.
func (b *board) fail(ctx context.Context, cause error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if b.check(ctx) == nil {
		b.own.Error = cause.Error()
		_ = b.write(ctx)
	}
}

// collect adds every part's work to res. It returns their reports, and describes the parts that have none.
func (b *board) collect(ctx context.Context, res *result) (reports []*status.Report, missing string, err error) {
	posts, _, err := b.read(ctx, func(int) bool { return true })
	for _, part := range slices.Sorted(maps.Keys(posts)) {
		p := posts[part]
		if res.add(p.Earlier); p.Work != nil {
			res.add(*p.Work)
		}
		if p.Report != nil && p.Report.Trainer != nil {
			reports = append(reports, p.Report)
		}
	}
	var reasons []string
	for part := range b.own.Parts {
		p, posted := posts[part]
		reason := "did not finish"
		switch {
		case !posted || p.Parts != b.own.Parts:
			reason = "never started"
		case p.Error != "":
			reason = "failed: " + p.Error
		case p.Work != nil:
			continue
		}
		res.MissingParts = append(res.MissingParts, part)
		reasons = append(reasons, fmt.Sprintf("part %d/%d %s", part, b.own.Parts, reason))
	}
	return reports, strings.Join(reasons, "; "), err
}

func (b *board) write(ctx context.Context) error {
	data, _ := json.Marshal(b.own) // cannot fail
	return b.comm.Publish(ctx, postPrefix+strconv.Itoa(b.part), data)
}

// read returns the wanted posts of this run by part, and how many trainers the job has now.
func (b *board) read(ctx context.Context, wanted func(part int) bool) (map[int]post, int, error) {
	job, err := b.comm.Job(ctx)
	if err != nil {
		return nil, 0, err
	}
	posts := map[int]post{}
	for _, name := range job.Published {
		number, isPost := strings.CutPrefix(name, postPrefix)
		part, err := strconv.Atoi(number)
		if !isPost || err != nil || !wanted(part) {
			continue
		}
		data, err := b.comm.Await(ctx, name)
		if err != nil {
			return nil, 0, err
		}
		var p post
		if json.Unmarshal(data, &p) == nil && p.Run == b.own.Run {
			posts[part] = p
		}
	}
	return posts, job.Trainers, nil
}
