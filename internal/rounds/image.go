package rounds

import (
	"time"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Image returns the floor's part of a round's image: all but its mode and roster.
func (f *Floor) Image() *wire.Image_Round {
	image := &wire.Image_Round{Clocks: protocol.CountsImage(f.clocks), Floor: f.value, Highest: f.highest, Size: uint32(f.size)}
	if !f.deadline.IsZero() {
		image.Deadline = &wire.Image_Time{Seconds: f.deadline.Unix(), Nanos: int32(f.deadline.Nanosecond())}
	}
	return image
}

// Load undoes Image, on a floor with the same mode and roster.
func (f *Floor) Load(image *wire.Image_Round) {
	f.clocks, f.value, f.highest, f.size = protocol.LoadCounts(image.Clocks), image.Floor, image.Highest, int(image.Size)
	if at := image.Deadline; at != nil {
		f.deadline = time.Unix(at.Seconds, int64(at.Nanos))
	}
}
