package lease

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const (
	// maxChunks keeps the number of a chunk exact in any reader of JSON.
	maxChunks = 1 << 53
	// maxData bounds the names of a job's data.
	maxData = 1 << 12
	// maxOpen bounds a job's chunks that have been leased and are not done. Only those take room.
	maxOpen = 1 << 20

	nobody = 0
)

// Book is the leases of one job. The zero value is empty.
type Book struct{ data []*wire.Leases_Data }

// Load returns the book that a snapshot was taken of.
func Load(snapshot *wire.Leases) Book { return Book{proto.CloneOf(snapshot).GetData()} }

// Snapshot returns a copy of the whole book.
func (b *Book) Snapshot() *wire.Leases { return proto.CloneOf(&wire.Leases{Data: b.data}) }

// Empty reports whether the job has no data.
func (b *Book) Empty() bool { return len(b.data) == 0 }

func (b *Book) search(name string) (at int, found bool) {
	return slices.BinarySearchFunc(b.data, name, func(d *wire.Leases_Data, name string) int { return strings.Compare(d.Name, name) })
}

// Data is one named run of chunks in a book.
type Data struct {
	book  *Book
	state *wire.Leases_Data
}

// Data finds data by its declaration. New data enters the book with its first lease.
func (b *Book) Data(name string, chunks uint64) (Data, error) {
	at, found := b.search(name)
	if !found {
		return Data{b, &wire.Leases_Data{Name: name, Chunks: chunks}}, Check(name, chunks)
	}
	if held := b.data[at].Chunks; held != chunks {
		return Data{}, protocol.Errorf(protocol.ErrMismatch,
			"the data has %d chunks here, but %d in the job; declare it alike, use another name, or start afresh", chunks, held)
	}
	return Data{b, b.data[at]}, nil
}

// Check refuses a declaration that no data can have.
func Check(name string, chunks uint64) error {
	if chunks > maxChunks {
		return protocol.Errorf(protocol.ErrInvalid, "got %d chunks, want 0 to %d", int64(chunks), uint64(maxChunks))
	}
	return protocol.CheckName("data", name)
}

// enter makes sure that d is in the book, and has room for so many more open chunks.
func (b *Book) enter(d *wire.Leases_Data, more int) error {
	for _, other := range b.data {
		more += len(other.Open)
	}
	if more > maxOpen {
		return protocol.Errorf(protocol.ErrInvalid, "the job would have over %d chunks leased and not done; call Done for each, or make chunks larger", maxOpen)
	}
	at, found := b.search(d.Name)
	if found {
		return nil
	}
	if len(b.data) == maxData {
		return protocol.Errorf(protocol.ErrInvalid, "the job has data under %d names, which is the limit; number the chunks of all epochs under one", maxData)
	}
	b.data = slices.Insert(b.data, at, d)
	return nil
}

// Expel takes back the leases of a session that has ended, and counts them.
func (b *Book) Expel(session uint64) {
	for _, d := range b.data {
		for i, holder := range d.Holders {
			if holder == session {
				d.Holders[i] = nobody
				d.Repeated++
			}
		}
	}
}

// Free reports whether Take would grant a chunk.
func (d Data) Free() bool {
	return d.state.Next < d.state.Chunks || slices.Contains(d.state.Holders, nobody)
}

// Take leases the lowest free chunk to a session.
func (d Data) Take(session uint64) (chunk uint64, ok bool, err error) {
	s := d.state
	if i := slices.Index(s.Holders, nobody); i >= 0 {
		s.Holders[i] = session
		return s.Open[i], true, nil
	}
	if s.Next == s.Chunks {
		return 0, false, nil
	}
	if err := d.book.enter(s, 1); err != nil {
		return 0, false, err
	}
	s.Open, s.Holders = append(s.Open, s.Next), append(s.Holders, session)
	s.Next++
	return s.Next - 1, true, nil
}

// Done completes a chunk, if the session holds it.
func (d Data) Done(session, chunk uint64) {
	if i, held := d.held(session, chunk); held {
		d.state.Open, d.state.Holders = slices.Delete(d.state.Open, i, i+1), slices.Delete(d.state.Holders, i, i+1)
	}
}

// Release frees a chunk, if the session holds it.
func (d Data) Release(session, chunk uint64) {
	if i, held := d.held(session, chunk); held {
		d.state.Holders[i] = nobody
	}
}

func (d Data) held(session, chunk uint64) (at int, ok bool) {
	at, ok = slices.BinarySearch(d.state.Open, chunk)
	return at, ok && d.state.Holders[at] == session
}

// Lowest returns the first chunk that a session holds.
func (d Data) Lowest(session uint64) (chunk uint64, ok bool) {
	if i := slices.Index(d.state.Holders, session); i >= 0 {
		return d.state.Open[i], true
	}
	return 0, false
}

// Progress counts the chunks.
func (d Data) Progress() *wire.Leased {
	p := &wire.Leased{Done: d.state.Next - uint64(len(d.state.Open)), Repeated: d.state.Repeated}
	for _, holder := range d.state.Holders {
		if holder != nobody {
			p.Leased++
		}
	}
	return p
}
