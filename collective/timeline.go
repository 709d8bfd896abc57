package collective

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/braid-ml/braid/internal/mesh"
	"github.com/braid-ml/braid/internal/timeline"
)

type recording struct {
	recorder *timeline.Recorder
	path     string
	origin   time.Time
}

// StartTimeline begins to record the group's operations, and the work of this process's communicators.
// Every rank must call it, and then StopTimeline. The path is that of a JSON file on rank 0's host.
func (g *Group) StartTimeline(ctx context.Context, path string) error {
	p, err := g.whole("StartTimeline")
	if err != nil {
		return err
	}
	g.process.mu.Lock()
	running := g.process.recording
	g.process.mu.Unlock()
	if running != nil {
		return invalid("StartTimeline: one is running for %s; call StopTimeline first", running.path)
	}
	// A path that cannot be written should fail now. The barrier gives all ranks a moment to count from.
	if err := g.onFirst(ctx, p, func() error { return writeTimeline(path, nil) }); err != nil {
		return err
	}
	if err := newCall[byte](mesh.Barrier, "braid/timeline", nil).run(ctx, g).Err; err != nil {
		return err
	}
	recorder, err := timeline.Start()
	if err == nil {
		g.process.swapRecording(p, &recording{recorder, path, time.Now()})
	}
	return err
}

// StopTimeline ends the recording, and has rank 0 write those of all ranks as one trace that Perfetto and Chrome open.
// If the group is broken or closed first, rank 0 writes its own.
func (g *Group) StopTimeline(ctx context.Context) error {
	p, err := g.whole("StopTimeline")
	if err != nil {
		return err
	}
	r := g.process.swapRecording(p, nil) // nil on a rank that arrived since the start
	part, splits := r.stop(p), make([]int, len(p.ranks))
	splits[0] = len(part)
	all, err := Alltoall(ctx, g, "braid/timeline", part, splits)
	if err != nil {
		return errors.Join(err, r.writeOwn(p, part))
	}
	return g.onFirst(ctx, p, func() error {
		if r == nil {
			return errors.New("no timeline is running; call StartTimeline first")
		}
		return writeTimeline(r.path, all.Parts())
	})
}

// onFirst runs f on rank 0, and returns its failure on all.
func (g *Group) onFirst(ctx context.Context, p *place, f func() error) error {
	var text []byte
	if p.rank == 0 {
		if err := f(); err != nil {
			text = []byte(err.Error())
		}
	}
	text, err := BroadcastBytes(ctx, g, "braid/timeline", text, 0)
	if len(text) > 0 {
		return invalid("the timeline, on rank 0: %s", text)
	}
	return err
}

func (pr *process) swapRecording(p *place, r *recording) (old *recording) {
	pr.mu.Lock()
	defer pr.mu.Unlock()
	if old, pr.recording = pr.recording, r; r == nil {
		p.mesh.Record(nil)
	} else {
		p.mesh.Record(r.recorder)
	}
	return old
}

// salvageTimeline is for a group that closes while it records.
func (pr *process) salvageTimeline(p *place) error {
	r := pr.swapRecording(p, nil)
	if r != nil && p.rank == 0 && len(p.ranks) > 1 {
		pr.config.Logger.Warn("the timeline has only rank 0; call StopTimeline before Close for all ranks", "path", r.path)
	}
	return r.writeOwn(p, r.stop(p))
}

func (r *recording) stop(p *place) []byte {
	if r == nil {
		return nil
	}
	return r.recorder.Stop(p.rank, p.hosts[p.rank], r.origin)
}

func (r *recording) writeOwn(p *place, part []byte) error {
	if r == nil || p.rank != 0 {
		return nil
	}
	return writeTimeline(r.path, [][]byte{part})
}

func writeTimeline(path string, parts [][]byte) error {
	file, err := os.Create(path)
	if err == nil {
		err = errors.Join(timeline.Write(file, parts), file.Close())
	}
	if err != nil {
		return fmt.Errorf("%w; give a file in a folder that exists and has room", err)
	}
	return nil
}
