package lease

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

// Prefix begins the names of the blobs in which checkpoints keep positions. The rest is the data's name.
const Prefix = "braid/data/"

// positionVersion is that of the stored form.
//
//	1: the count of chunks, the runs of those done, and the count of repeats.
const positionVersion = 1

// position is what a checkpoint keeps of one data. A chunk that was leased is not done, and so is free again.
type position struct {
	Version  int         `json:"version"`
	Chunks   uint64      `json:"chunks"`
	Done     [][2]uint64 `json:"done"` // each from its first chunk to the one after its last, ascending
	Repeated uint64      `json:"repeated"`
}

// Reserved reports whether a blob's name is that of a position.
func Reserved(blob string) bool { return strings.HasPrefix(blob, Prefix) }

// Published returns a copy of a job's blob names, without those of positions.
func Published(blobs []string) []string { return slices.DeleteFunc(slices.Clone(blobs), Reserved) }

// Blobs returns the names of the positions.
func (b *Book) Blobs() (names []string) {
	for _, d := range b.data {
		names = append(names, Prefix+d.Name)
	}
	return names
}

// Blob returns a position in its stored form.
func (b *Book) Blob(name string) ([]byte, error) {
	at, found := b.search(strings.TrimPrefix(name, Prefix))
	if !found {
		return nil, protocol.Errorf(protocol.ErrInvalid, "the job has no blob %q", name)
	}
	d := b.data[at]
	p := position{Version: positionVersion, Chunks: d.Chunks, Done: [][2]uint64{}, Repeated: d.Repeated}
	var from uint64
	for _, to := range append(slices.Clip(d.Open), d.Next) {
		if from < to {
			p.Done = append(p.Done, [2]uint64{from, to})
		}
		from = to + 1
	}
	return json.Marshal(p)
}

// Install adds the data of a stored position, to a book that lacks it.
func (b *Book) Install(name string, blob []byte) error {
	var p position
	name = strings.TrimPrefix(name, Prefix)
	refuse := func(format string, args ...any) error {
		return protocol.Errorf(protocol.ErrCheckpoint, "the position in data %q "+format, append([]any{name}, args...)...)
	}
	// A newer version may not parse, and is still named as such.
	err := json.Unmarshal(blob, &p)
	if p.Version > positionVersion {
		return refuse("has version %d, and this braid reads up to %d; upgrade braid", p.Version, positionVersion)
	}
	if _, twice := b.search(name); err != nil || twice || p.Version < 1 || Check(name, p.Chunks) != nil {
		return refuse("is damaged; restore another checkpoint")
	}
	d := &wire.Leases_Data{Name: name, Chunks: p.Chunks, Repeated: p.Repeated}
	for _, run := range p.Done {
		from, to := run[0], run[1]
		if from < d.Next || to <= from || to > p.Chunks || from-d.Next > uint64(maxOpen-len(d.Open)) {
			return refuse("is damaged at chunks %d to %d; restore another checkpoint", from, to)
		}
		for chunk := d.Next; chunk < from; chunk++ {
			d.Open, d.Holders = append(d.Open, chunk), append(d.Holders, nobody)
		}
		d.Next = to
	}
	return b.enter(d, len(d.Open))
}
