package cli

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/braid-ml/braid/communicator"
)

const postPrefix = "train/part/"

// board is how the parts of a run hear of each other: each keeps one blob, its post.
type board struct {
	comm *communicator.Communicator
	job  string
	part int
	own  post
}

type post struct {
	Run     uint64 `json:"run"`     // blobs outlive their run, in the cluster and in checkpoints
	Trainer string `json:"trainer"` // random; tells two claims to one part apart
	Parts   int    `json:"parts"`

	// One of these is set when the part ends.
	Work  *tally `json:"work,omitempty"`
	Error string `json:"error,omitempty"`
}

func (p post) training() bool { return p.Work == nil && p.Error == "" }

func newBoard(comm *communicator.Communicator, job communicator.JobInfo, part, parts int) *board {
	return &board{comm: comm, job: job.Name, part: part, own: post{Run: job.Run, Trainer: rand.Text(), Parts: parts}}
}

// claim takes this trainer's part. It may take over from a trainer that is gone.
func (b *board) claim(ctx context.Context) error {
	posts, trainers, err := b.read(ctx, func(int) bool { return true })
	if err != nil {
		return err
	}
	training := 0
	for part, p := range posts {
		if p.Parts != b.own.Parts {
			return b.disagree(part, p)
		}
		if p.training() {
			training++
		}
	}
	switch p, taken := posts[b.part]; {
	case taken && p.training() && trainers > training:
		return invalid("another trainer is part %d of job %q; give each its own --part, or try again in 15 s if that one has just died", b.part, b.job)
	case taken && p.Work != nil && !p.Work.Interrupted:
		return invalid("part %d of job %q has already finished; give each trainer its own --part", b.part, b.job)
	}
	return b.write(ctx)
}

// watch returns a reason to stop training once there is one. Reading a post flushes, so it looks
// often only at first, when most mistakes show.
func (b *board) watch(ctx context.Context) error {
	for pause := time.Second / 2; ; pause = min(2*pause, 10*time.Second) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		if err := b.check(ctx); err != nil {
			return err
		}
	}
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
	case begun && first.Parts != b.own.Parts:
		return b.disagree(0, first)
	case first.Error != "":
		return fmt.Errorf("part 0, which would save the model, has stopped: %s", first.Error)
	}
	return nil
}

func (b *board) disagree(part int, p post) error {
	return invalid("this trainer is --part %d/%d, but job %q has a --part %d/%d; give all the same number of parts", b.part, b.own.Parts, b.job, part, p.Parts)
}

func (b *board) finish(ctx context.Context, work tally) error {
	if err := b.check(ctx); err != nil {
		return err
	}
	b.own.Work = &work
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

// collect adds every part's work to res, and describes the parts that have none.
func (b *board) collect(ctx context.Context, res *result) (missing string, err error) {
	posts, _, err := b.read(ctx, func(int) bool { return true })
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
			res.add(*p.Work)
			continue
		}
		res.MissingParts = append(res.MissingParts, part)
		reasons = append(reasons, fmt.Sprintf("part %d/%d %s", part, b.own.Parts, reason))
	}
	return strings.Join(reasons, "; "), err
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
