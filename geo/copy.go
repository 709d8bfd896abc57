package geo

import "github.com/braid-ml/braid/internal/kernel"

// Copy is a trainer's copy of a row or a block. Its slices, and those passed to its methods,
// have one length. All three start as the global values.
//
// An exchange is Take, Settle once the shard has answered, writing the global values into Base,
// and Land. Training may change Values at any point between those.
type Copy struct {
	// Values is what training reads and changes.
	Values []float32
	// Anchor is what Values would be without the movement that is still to be sent.
	Anchor []float32
	// Base is the global values, as last heard.
	Base []float32
}

// Take puts the unsent movement in delta, and counts it as sent.
func (c Copy) Take(delta []float32) {
	copy(delta, c.Values)
	kernel.Axpy(delta, -1, c.Anchor)
	copy(c.Anchor, c.Values)
}

// Return counts some movement as unsent again, such as what compression left out.
func (c Copy) Return(delta []float32) { kernel.Axpy(c.Anchor, -1, delta) }

// Dot returns the product of the movement with the base, from which a shard can tell how much of it others have made.
func (c Copy) Dot(delta []float32) float32 { return kernel.Dot(delta, c.Base) }

// Settle takes the verdict of [Rule.Combine] on the movement that was sent.
func (c Copy) Settle(r Rule, delta []float32, share float32) {
	kernel.Axpy(c.Base, share, delta)
	if share < 1 {
		kernel.Axpy(c.Anchor, -r.keeps()*(1-share), delta)
	}
}

// Land moves Values onto Base, keeping the movement that is still to be sent.
func (c Copy) Land() {
	kernel.Axpy(c.Values, -1, c.Anchor)
	kernel.Add(c.Values, c.Base)
	copy(c.Anchor, c.Base)
}
