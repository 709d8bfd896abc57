package shards

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/gauge"
	"github.com/braid-ml/braid/internal/kernel"
)

// finalists is how many of a rival's settings and ways take turns with braid. The best of them counts.
const finalists = 3

// entry is a rival's processes under one setting. They are frozen between turns, since some spin while idle.
type entry struct {
	setting
	*process
}

func (e entry) ask(order string) (answer float64, err error) {
	if err = e.signal(syscall.SIGCONT); err == nil {
		err = e.process.ask(&answer, order)
	}
	return answer, cmp.Or(err, e.signal(syscall.SIGSTOP))
}

// check has the script verify its results, and free them.
func (e entry) check() error {
	_, err := e.ask("end")
	return err
}

func (r rival) run(l *lab) error {
	batches, file := gauge.Zipf(gauge.Rows), filepath.Join(l.Temp, "ids")
	err := os.WriteFile(file, kernel.Bytes(slices.Concat(batches...)), 0o666)
	for _, link := range links {
		if err == nil && slices.ContainsFunc(r.settings, func(s setting) bool { return s.link == link }) {
			err = l.scope(func() error { return r.runOn(l, link, batches, file) })
		}
	}
	return err
}

func (r rival) runOn(l *lab, link setup, batches [][]uint64, file string) error {
	entries, err := r.start(l, link)
	if err != nil {
		return err
	}
	c, err := l.cluster(link)
	if err != nil {
		return err
	}
	for _, size := range []int{4 << 10, 256 << 10, 4 << 20, 64 << 20} {
		ways := slices.Clone(r.denseWays)
		for _, piece := range []int{1 << 20, 4 << 20} {
			if piece < size {
				ways = append(ways, fmt.Sprintf("pieces of %d KB", piece>>10))
			}
		}
		err := l.scope(func() error {
			d, err := l.dense(c, 1, size)
			if err != nil {
				return err
			}
			return r.compare(l, denseWork(size, link), l.calls("braid", d.PushPull), entries, fmt.Sprint("dense\t", size), ways, r.target(link, size))
		})
		if err != nil {
			return err
		}
	}
	s, err := l.table(c, gauge.Rows, batches)
	if err != nil {
		return err
	}
	return r.compare(l, sparseWork+link.name, l.calls("braid", s.Step), entries, "sparse\t"+file, r.sparseWays, r.target(link, 0))
}

func (r rival) start(l *lab, link setup) (entries []entry, _ error) {
	for i, s := range r.settings {
		if s.link != link {
			continue
		}
		args := slices.Concat([]string{"bench/python/" + r.script}, s.args, []string{filepath.Join(l.Temp, fmt.Sprint(r.environment, i))})
		p, err := l.start(exec.CommandContext(l.ctx, l.Python(r.environment), args...), slices.Concat(rivalEnvironment, s.env))
		if err == nil {
			err = p.signal(syscall.SIGSTOP)
		}
		if err != nil {
			return nil, err
		}
		l.Version(r.name, p.greeting)
		entries = append(entries, entry{s, p})
	}
	return entries, nil
}

// compare gives every setting and way a heat, and lets the fastest take turns with braid.
func (r rival) compare(l *lab, work string, braid race.Contender, entries []entry, order string, ways []string, target race.Target) error {
	type candidate struct {
		race.Contender
		heat float64
	}
	var candidates []candidate
	for _, e := range entries {
		for _, way := range ways {
			turnOf := func(d time.Duration) race.Contender {
				turn := func() (float64, error) { return e.ask(fmt.Sprintf("%s\t%s\t%g", order, way, d.Seconds())) }
				return race.Contender{Name: fmt.Sprintf("%s (%s, %s)", r.name, e.name, way), Turn: turn}
			}
			heat, err := race.Alternate(min(l.Rounds, 2), turnOf(l.Turn/3))
			if err = errors.Join(err, e.check()); err != nil {
				return err
			}
			candidates = append(candidates, candidate{turnOf(l.Turn), slices.Min(heat[0].Samples)})
		}
	}
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Compare(a.heat, b.heat) })
	contenders := []race.Contender{braid}
	for _, c := range candidates[:min(finalists, len(candidates))] {
		contenders = append(contenders, c.Contender)
	}
	figures, err := race.Alternate(l.Rounds, contenders...)
	for _, e := range entries {
		err = cmp.Or(err, e.check())
	}
	if err == nil {
		l.Speed(work, figures[0], race.Least(figures[1:]...), target)
	}
	return err
}
