package merge

import (
	"cmp"
	"slices"

	"github.com/braid-ml/braid/geo"
	"github.com/braid-ml/braid/internal/kernel"
	"github.com/braid-ml/braid/internal/partition"
	"github.com/braid-ml/braid/internal/protocol"
)

// Outside is a program's own values, which its own optimizer moves. They are touched only on its calls.
type Outside interface {
	Read(offset int, dst []float32)
	Write(offset int, src []float32)
}

// Adopt gives the program the working copy, and from then on takes its changes to that as movement. It may be repeated.
func (d *LocalDense) Adopt(outside Outside) {
	d.batch.visiting.Lock()
	defer d.batch.visiting.Unlock()
	if d.outside != nil {
		return
	}
	d.outside = outside
	for route := range d.spans {
		d.visit(route, func(c geo.Copy, _ *span) { d.write(route, c) })
	}
	d.batch.adopted.Store(true)
}

func (b *LocalBatch) attached() bool { return b.adopted.Load() }

func (b *LocalBatch) gather(routes func(int) bool) (moved bool, refusal error) {
	if !b.attached() {
		return false, nil
	}
	b.visiting.Lock()
	defer b.visiting.Unlock()
	for _, d := range b.variables {
		for route := range d.spans {
			if d.outside != nil && routes(route) {
				d.visit(route, func(c geo.Copy, s *span) {
					refusal = cmp.Or(refusal, d.read(route, c, s))
					moved = moved || s.moved
				})
			}
		}
	}
	return moved, refusal
}

// read makes the working copy of a span the program's values or, if those are not finite, the other way round.
func (d *LocalDense) read(route int, c geo.Copy, s *span) error {
	if d.outside == nil {
		return nil
	}
	room, values := partition.Floats(len(c.Values))
	defer room.Release()
	from, _ := d.span(route)
	d.outside.Read(from, values)
	if !partition.Finite(kernel.MaxAbs(values)) {
		i := slices.IndexFunc(values, func(x float32) bool { return !partition.Finite(max(x, -x)) })
		d.write(route, c)
		d.batch.Ledger.Reject()
		return protocol.Errorf(protocol.ErrRefused, "value %d of %q is %v as a float32, so the values were put back to those of the last exchange; lower the rate or check the data",
			from+i, d.placement.Variable.Name, values[i])
	}
	if !slices.Equal(values, c.Values) {
		s.moved = true
		copy(c.Values, values)
	}
	return nil
}

func (d *LocalDense) write(route int, c geo.Copy) {
	if from, _ := d.span(route); d.outside != nil {
		d.outside.Write(from, c.Values)
	}
}
