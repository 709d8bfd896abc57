package communicator

import (
	"fmt"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/optim"
)

// Attach keeps a model that has its own optimizer in step with the job, under Geo or DiLoCo.
// values is a []float32 or []float64, which the program goes on changing as it likes.
// The job holds it as a dense variable of float32.
//
// Start, or the first Step after a later Attach, sets values to the job's; the first trainer's
// become those. After that, Step takes what the program has changed, and adds what others did.
// Flush, Refresh, Barrier, Publish, Await, Save, Restore, Suspend, Resume, Stop and Data.Done touch values too,
// and nothing else does. So call them where it is safe to write values, such as on the goroutine that trains.
func (c *Communicator) Attach(name string, values any, opts ...Option) (err error) {
	o := collect(opts)
	var initial []float32
	switch v := values.(type) {
	case []float32:
		o.outside, initial = attached[float32](v), v
	case []float64:
		o.outside, initial = attached[float64](v), make([]float32, len(v))
		o.outside.Read(0, initial)
	default:
		err = invalid("got a %T, want a []float32 or []float64", values)
	}
	if c.config.ReadOnly {
		err = ErrReadOnly
	}
	if err == nil {
		_, err = c.declareDense(name, initial, optim.SGD{Rate: 1}, o) // no gradient ever meets the rule
	}
	return wrap(fmt.Sprintf("attach %q", name), err)
}

type attached[T float32 | float64] []T

func (a attached[T]) Read(offset int, dst []float32) {
	for i, v := range a[offset:][:len(dst)] {
		dst[i] = float32(v)
	}
}

func (a attached[T]) Write(offset int, src []float32) {
	for i, v := range src {
		a[offset+i] = T(v)
	}
}

// offerAttached makes the program's values, as they are now, the initial ones of variables that have never been registered.
func (c *Communicator) offerAttached() error {
	for _, v := range c.paced.Load().all() {
		if v.outside == nil || v.registration.Load() != nil {
			continue
		}
		snapshot := v.snapshot.Load()
		room := make([]float32, min(snapshot.Len(), protocol.PartitionValues))
		for i := range protocol.DensePartitions(snapshot.Len()) {
			from, to := protocol.Span(snapshot.Len(), i)
			v.outside.Read(from, room[:to-from])
			if finite(room[:to-from]) != nil {
				return invalid("the values attached as %q hold NaN or Inf; check how they are made", v.name)
			}
			snapshot.Write(from, room[:to-from])
		}
	}
	return nil
}
