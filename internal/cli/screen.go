package cli

import (
	"fmt"
	"io"
	"log/slog"
	"math"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lmittmann/tint"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"github.com/braid-ml/braid/internal/launch"
)

// newLogger writes each record to w as one plain line.
func newLogger(w io.Writer, level slog.Level) *slog.Logger {
	return slog.New(tint.NewHandler(w, &tint.Options{Level: level, NoColor: true, ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey) {
			return slog.Attr{}
		}
		return a
	}}))
}

// screen shows log lines and progress: a bar for each trainer on a terminal, and elsewhere a line
// for each tenth of the run. It is safe from many goroutines.
type screen struct {
	mu       sync.Mutex
	out      io.Writer
	terminal bool
	parts    map[int]*partView
	bars     *mpb.Progress // from the first progress on a terminal until close
	tenths   int           // in the last plain line
	printed  time.Time
}

type partView struct {
	latest atomic.Pointer[launch.Progress] // read by the bar's goroutine
	bar    *mpb.Bar
}

const barSteps = 1000

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb"
}

func newScreen(out io.Writer) *screen {
	return &screen{out: out, terminal: isTerminal(out), parts: map[int]*partView{}, tenths: -1}
}

// Write shows whole lines, above the bars.
func (s *screen) Write(lines []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bars != nil {
		return s.bars.Write(lines)
	}
	return s.out.Write(lines)
}

func (s *screen) interrupted() {
	text := "interrupted: flushing and saving; press Ctrl-C again to abort"
	if s.terminal {
		text = "\r" + text // the echo of ^C has moved the cursor
	}
	fmt.Fprintln(s, text)
}

func (s *screen) progress(part int, p launch.Progress) {
	s.mu.Lock()
	defer s.mu.Unlock()
	view := s.parts[part]
	if view == nil {
		view = new(partView)
		s.parts[part] = view
	}
	view.latest.Store(&p)
	if s.terminal {
		s.drawBar(part, view)
	} else {
		s.printLine()
	}
}

func (s *screen) drawBar(part int, view *partView) {
	if s.bars == nil {
		s.bars = mpb.New(mpb.WithOutput(s.out), mpb.WithWidth(40))
	}
	if view.bar == nil {
		// One step more than any progress, since a complete bar cannot move again.
		view.bar, _ = s.bars.Add(barSteps+1, mpb.BarStyle().Build(), mpb.BarPriority(part),
			mpb.PrependDecorators(decor.Name(fmt.Sprintf("trainer %d", part), decor.WCSyncSpaceR)),
			mpb.AppendDecorators(decor.Any(func(decor.Statistics) string {
				return describeProgress(*view.latest.Load())
			})))
	}
	if view.bar != nil { // nil if the terminal went away
		view.bar.SetCurrent(int64(view.latest.Load().Share * barSteps))
	}
}

func (s *screen) printLine() {
	var share, loss float64
	losses := 0
	for _, view := range s.parts {
		p := view.latest.Load()
		share = max(share, p.Share) // each is the job's, as a trainer last saw it
		if p.Loss != 0 {
			loss, losses = loss+p.Loss, losses+1
		}
	}
	if tenths := int(share * 10); tenths != s.tenths && time.Since(s.printed) >= time.Second {
		s.tenths, s.printed = tenths, time.Now()
		fmt.Fprintln(s.out, "training:", describeProgress(launch.Progress{Share: share, Loss: loss / float64(max(losses, 1))}))
	}
}

func describeProgress(p launch.Progress) string {
	text := fmt.Sprintf("%.0f%%", math.Floor(100*p.Share+1e-6))
	if p.Loss != 0 {
		text += fmt.Sprintf(", loss %.4f", p.Loss)
	}
	return text
}

// close draws the bars for the last time.
func (s *screen) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bars == nil {
		return
	}
	for _, view := range s.parts {
		if view.bar != nil {
			view.bar.Abort(false)
		}
	}
	s.bars.Wait()
	s.bars = nil
}
