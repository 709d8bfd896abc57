package rowstore

import (
	"unsafe"

	"github.com/braid-ml/braid/internal/kernel"
)

const (
	// batchLen ids wait for memory together, where one at a time would wait twice each.
	batchLen  = 64
	lineBytes = 64
	// maxLines of a row are prefetched; the CPU follows a longer row by itself.
	maxLines = 4
)

// guesses holds the likely row of each id in a batch, or nil for an id that had none.
type guesses [batchLen]unsafe.Pointer

// guess prefetches the slots of up to batchLen ids, and then the rows that their tags point to.
func (s *Store) guess(ids []uint64, g *guesses) {
	var (
		hashes [batchLen]uint64
		addrs  [batchLen * (maxLines + 1)]unsafe.Pointer
	)
	for i, id := range ids {
		hash := s.index.hash(id)
		seg := s.index.segment(hash)
		hashes[i], addrs[i] = hash, unsafe.Pointer(&seg.slots[seg.wrap(hash)])
	}
	kernel.Prefetch(addrs[:len(ids)])

	n, last := 0, min(s.rows.stride, maxLines*lineBytes)-1
	for i, id := range ids {
		hash := hashes[i]
		seg := s.index.segment(hash)
		row := seg.row(seg.match(hash, seg.tag(hash)))
		if row == noRow {
			g[i] = nil
			if s.admission.entries != nil {
				b := s.admission.bucket(admissionKey(id))
				addrs[n], addrs[n+1] = unsafe.Pointer(&b[0]), unsafe.Pointer(&b[bucketLen-1])
				n += 2
			}
			continue
		}
		at := s.rows.at(row)
		g[i] = at
		for offset := 0; offset < last; offset += lineBytes {
			addrs[n] = unsafe.Add(at, offset)
			n++
		}
		addrs[n] = unsafe.Add(at, last)
		n++
	}
	kernel.Prefetch(addrs[:n])
}

// confirm returns id's row, expired or not, or nil. The guess may be another id's, or out of date.
func (s *Store) confirm(id uint64, guess unsafe.Pointer) unsafe.Pointer {
	if guess != nil && *idAt(guess) == id && (!s.evicts || usageAt(guess).frequency != 0) {
		return guess
	}
	if seg, i := s.index.find(id); seg.row(i) != noRow {
		return s.rows.at(seg.row(i))
	}
	return nil
}
