package partition

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"

	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/quota"
	"github.com/braid-ml/braid/internal/rowstore"
	"github.com/braid-ml/braid/internal/wire"
)

// An image is the length of its head, the head, which is a wire.Image, and the rows of a table's stores.
const (
	pageBytes   = 256 << 10
	lengthBytes = 8
)

var (
	errImage   = protocol.Errorf(protocol.ErrInvalid, "it does not fit the partition")
	errLoading = protocol.Errorf(protocol.ErrInternal, "the copy of the partition is incomplete")
)

// Image returns a copy of the whole state, but for kept calls and marks, in one or more pages of up to 256 KiB.
// Equal states give equal bytes.
func (p *Partition) Image() (pages [][]byte) {
	head := &wire.Image{Changes: p.changes(), Failure: protocol.Failure(p.failure), Verdicts: p.streams.Image()}
	rows := p.image(head)
	first := make([]byte, lengthBytes+head.SizeVT())
	binary.LittleEndian.PutUint64(first, uint64(len(first)-lengthBytes))
	_, _ = head.MarshalToSizedBufferVT(first[lengthBytes:]) // fails only for fields of other kinds

	parts, size := make([][]byte, 0, 4), 0
	for _, part := range append([][]byte{first}, rows...) {
		for len(part) > 0 {
			n := min(len(part), pageBytes-size)
			if parts, part, size = append(parts, part[:n]), part[n:], size+n; size == pageBytes {
				pages, parts, size = append(pages, join(parts)), parts[:0], 0
			}
		}
	}
	if size > 0 {
		pages = append(pages, join(parts))
	}
	return pages
}

// join is slices.Concat, without clearing what it is about to fill.
func join(parts [][]byte) []byte { return bytes.Join(parts, nil) }

// loading is an image on its way in.
type loading struct {
	head    []byte // so far
	loaders []*rowstore.Loader
	begun   bool  // whether the head has been taken
	failure error // the image's own
	done    bool
}

// Load takes the next page of an image, on a partition that is fresh from New with the spec of the image's source.
// Calls fail until it has had the last, and for ever after an error. It does not keep page.
func (p *Partition) Load(page []byte) error {
	if p.loading == nil && p.used {
		return protocol.Errorf(protocol.ErrInvalid, "a page of an image came to a partition that is complete")
	}
	if p.loading == nil {
		p.loading, p.failure = &loading{}, errLoading
	}
	if !errors.Is(p.failure, errLoading) {
		return p.failure
	}
	p.account.Reach = quota.All
	err := p.takePage(p.loading, page)
	if p.account.Reach = quota.Most; err != nil {
		p.failure = protocol.Errorf(protocol.ErrRefused, "load the image of a partition: %v", err)
		return p.failure
	}
	if p.loading.done {
		p.loading, p.failure, p.used = nil, p.loading.failure, true
	}
	return nil
}

func (p *Partition) takePage(l *loading, page []byte) (err error) {
	if len(page) > pageBytes {
		return errImage
	}
	if !l.begun {
		if page, err = p.takeHead(l, page); err != nil || !l.begun {
			return err
		}
	}
	for ; len(l.loaders) > 0; l.loaders = l.loaders[1:] {
		if page, err = l.loaders[0].Write(page); err != nil || !l.loaders[0].Done() {
			return err
		}
	}
	if l.done = true; len(page) > 0 {
		return errImage
	}
	return nil
}

// takeHead gathers the head and, once it is whole, loads it and returns the rest of the page.
func (p *Partition) takeHead(l *loading, page []byte) (rest []byte, err error) {
	if err := p.account.Take(int64(len(page))); err != nil {
		return nil, err
	}
	l.head = append(l.head, page...)
	if len(l.head) < lengthBytes || binary.LittleEndian.Uint64(l.head) > uint64(len(l.head)-lengthBytes) {
		return nil, nil
	}
	data, end := l.head, lengthBytes+binary.LittleEndian.Uint64(l.head)
	l.head, l.begun = nil, true
	p.account.Adjust(-int64(len(data)))
	var head wire.Image
	if err := head.UnmarshalVT(data[lengthBytes:end]); err != nil {
		return nil, err
	}
	l.failure = protocol.Cause(head.Failure)
	l.loaders, err = p.restore(&head)
	return data[end:], cmp.Or(err, p.streams.Load(head.Verdicts))
}

func (r *round) image() *wire.Image_Round {
	if r == nil {
		return nil
	}
	image := r.Image()
	if image.Sessions, image.Step, image.Bound = r.sessions, r.step, r.bound; r.outer != nil {
		image.OuterStep = r.outer.Step()
	}
	return image
}

func (r *round) restore(image *wire.Image_Round) error {
	if (r == nil) != (image == nil) {
		return errImage
	}
	if r == nil {
		return nil
	}
	r.Load(image)
	if r.sessions, r.step, r.bound = image.Sessions, image.Step, image.Bound; r.outer != nil {
		r.outer.SetStep(image.OuterStep)
	}
	return nil
}

func (h *hearsay) image() *wire.Image_Hearsay {
	return &wire.Image_Hearsay{Pushes: h.pushes, Heard: protocol.CountsImage(h.heard)}
}

func (h *hearsay) restore(image *wire.Image_Hearsay) {
	h.pushes, h.heard = image.GetPushes(), protocol.LoadCounts(image.GetHeard())
}
