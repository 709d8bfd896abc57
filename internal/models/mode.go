package models

import (
	"cmp"
	"fmt"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/optim"
)

// Local reports whether the rules run on this trainer, which then sees its own pushes at once, and others' seldom.
func (r Run) Local() bool {
	switch r.Mode.(type) {
	case communicator.Geo, communicator.DiLoCo:
		return true
	}
	return false
}

// Eager reports whether pushes leave at once, and nothing waits for them.
func (r Run) Eager() bool {
	switch r.Mode.(type) {
	case nil, communicator.Async, communicator.Bounded:
		return true
	}
	return false
}

// Crowd returns how many workers push to the same values without seeing each other's pushes first.
func (r Run) Crowd() int {
	if r.Local() {
		return r.Threads
	}
	return max(r.Parts, r.present()) * r.Threads
}

func (r Run) present() int {
	if r.Present == nil {
		return r.Parts
	}
	return max(r.Present(), 1)
}

// Gain returns the factor that undoes a round's mean. The models' gradients are sums over
// examples, and an example must count the same however many trainers there are.
func (r Run) Gain() float32 {
	switch mode := r.Mode.(type) {
	case communicator.Sync:
		return float32(r.present())
	case communicator.HalfAsync:
		return float32(min(cmp.Or(mode.Quorum, max(1, 3*r.present()/4)), r.present()))
	}
	return 1
}

// Defaults is what a model chooses for the local modes, where the flags say nothing.
type Defaults struct {
	Steps, MaxSteps int // above MaxSteps, a run has too few exchanges
	Outer           optim.Rule
	Compression     communicator.Compression
}

// Options returns the mode and the compression with which to declare a table.
func (r Run) Options(d Defaults) []communicator.Option {
	mode, compression := r.Mode, communicator.Compression{}
	switch m := mode.(type) {
	case communicator.Geo:
		r.warnIfRare(m.Steps, d)
		m.Steps = cmp.Or(m.Steps, max(d.Steps, 1))
		m.MaxSteps = max(m.Steps, d.MaxSteps)
		mode, compression = m, d.Compression
	case communicator.DiLoCo:
		r.warnIfRare(m.Steps, d)
		if m.Steps = cmp.Or(m.Steps, max(d.Steps, m.Fragments, 1)); m.Outer == nil {
			m.Outer = d.Outer
		}
		mode, compression = m, d.Compression
	}
	if r.Compression != nil {
		compression = *r.Compression
	}
	return []communicator.Option{communicator.WithMode(mode), communicator.WithCompression(compression)}
}

func (r Run) warnIfRare(steps int, d Defaults) {
	if r.Part == 0 && r.Parts > 1 && steps > max(d.MaxSteps, 1) {
		r.Log.Warn(fmt.Sprintf("--geo-steps %d leaves few exchanges on data of this size, which may cost quality; left out, it would be %d", steps, max(d.Steps, 1)))
	}
}
