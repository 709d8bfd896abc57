package shards

import (
	"errors"
	"fmt"
	"time"

	"github.com/braid-ml/braid/bench/internal/race"
	"github.com/braid-ml/braid/internal/gauge"
)

const manyVariables = 1000

// smallVariables compares a step of many variables with the same calls on one.
func (l *lab) smallVariables() error {
	clusters, err := l.clusters(links)
	if err != nil {
		return err
	}
	for _, c := range clusters {
		for _, size := range []int{1 << 10, 4 << 10} {
			many, manyErr := l.dense(c, manyVariables, size)
			one, oneErr := l.dense(c, 1, manyVariables*size)
			if err := errors.Join(manyErr, oneErr); err != nil {
				return err
			}
			figures, err := race.Alternate(l.Rounds, l.calls("braid", many.Step), l.calls("one of their total size", one.Step))
			if err != nil {
				return err
			}
			l.Ratio(fmt.Sprintf("A step of 1,000 variables of %s, %s", race.Size(size), c.name), race.Seconds, figures[0], figures[1], race.AtMost(2))
		}
	}
	return nil
}

// tenfold compares the time for one item, among few and among ten times as many.
func (l *lab) tenfold() error {
	c, err := l.cluster(overTCP)
	if err != nil {
		return err
	}
	// Each returns a contender for n items, and how many items its figure covers.
	stepRows := func(n int) (race.Contender, int, error) {
		s, err := l.table(c, n, gauge.Uniform(n))
		return l.calls("", s.Step), gauge.BatchIDs, err
	}
	stepVariables := func(n int) (race.Contender, int, error) {
		d, err := l.dense(c, n, 1<<10)
		return l.calls("", d.Step), n, err
	}
	makeRows := func(n int) (race.Contender, int, error) {
		return l.once(func() error { _, err := l.table(c, n, nil); return err }), n, nil
	}
	makeVariables := func(n int) (race.Contender, int, error) {
		return l.once(func() error { _, err := l.dense(c, n, 1<<10); return err }), n, nil
	}
	for _, w := range []struct {
		work, few string
		n, rounds int
		contender func(n int) (race.Contender, int, error)
	}{
		{"Pull and push of a row, at random among 10 M", "among 1 M", gauge.Rows, l.Rounds, stepRows},
		{"Making a row, of 10 M", "of 1 M", gauge.Rows, min(l.Rounds, 3), makeRows},
		{"A step for a variable of 1 KB, among 10,000", "among 1,000", manyVariables, l.Rounds, stepVariables},
		{"Declaring a variable, of 10,000", "of 1,000", manyVariables, min(l.Rounds, 3), makeVariables},
	} {
		err := l.scope(func() error {
			many, manyItems, manyErr := w.contender(10 * w.n)
			few, fewItems, fewErr := w.contender(w.n)
			if err := errors.Join(manyErr, fewErr); err != nil {
				return err
			}
			many.Name, few.Name = "braid", w.few
			figures, err := race.Alternate(w.rounds, many, few)
			if err == nil {
				l.Ratio(w.work, "ns", scaled(figures[0], 1e9/float64(manyItems)), scaled(figures[1], 1e9/float64(fewItems)), race.AtMost(1.5))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// once is a contender whose turn is one call. What that starts is checked and ended outside its time.
func (l *lab) once(call func() error) race.Contender {
	return race.Contender{Turn: func() (seconds float64, err error) {
		err = l.scope(func() error {
			began := time.Now()
			err := call()
			seconds = time.Since(began).Seconds()
			return err
		})
		return seconds, err
	}}
}
