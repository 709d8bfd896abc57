package rowstore

import "github.com/braid-ml/braid/internal/kernel"

const (
	bucketLen   = 16
	bucketBytes = 8 * bucketLen
	countBits   = 16
	countMask   = 1<<countBits - 1
)

// admission counts the pushes of ids that have no row yet. It grows rather than forget one,
// up to maxBytes; from then on a full bucket forgets the id that it saw longest ago. Unlike a
// sketch, which fills up and then admits everything, it errs towards admitting late.
type admission struct {
	threshold uint64
	maxBytes  int // 0 if every id is admitted at once
	memory    []byte
	// entries is the part of memory in use. Each is a key and a count, or 0; a bucket has its newest first.
	entries []uint64
}

// admissionKey returns 48 bits of a hash that is the same in every store, above room for a count.
func admissionKey(id uint64) uint64 { return mix(id+0x2545f4914f6cdd1d) &^ countMask }

func (a *admission) reserve() (err error) {
	if a.maxBytes > 0 && a.memory == nil {
		if a.memory, err = allocate(a.maxBytes); err == nil {
			a.entries = kernel.View[uint64](a.memory)[:bucketLen]
		}
	}
	return err
}

func (a *admission) bucket(key uint64) *[bucketLen]uint64 {
	i := int(key>>countBits) & (len(a.entries)/bucketLen - 1)
	return (*[bucketLen]uint64)(a.entries[i*bucketLen:])
}

// admit counts pushes of id, and reports whether it now gets a row. Its count is then forgotten.
func (a *admission) admit(id uint64, pushes uint32) bool {
	if a.maxBytes == 0 {
		return true
	}
	key, count := admissionKey(id), uint64(pushes)
	b := a.bucket(key)
	for i := 0; i < bucketLen && b[i] != 0; i++ {
		if b[i]&^countMask == key {
			count += b[i] & countMask
			copy(b[i:], b[i+1:])
			b[bucketLen-1] = 0
			break
		}
	}
	if count >= a.threshold {
		return true
	}
	for b[bucketLen-1] != 0 && len(a.entries) < cap(a.entries) {
		a.grow()
		b = a.bucket(key)
	}
	copy(b[1:], b[:])
	b[0] = key | count
	return false
}

// grow splits every bucket in two, in place.
func (a *admission) grow() {
	half := len(a.entries)
	a.entries = a.entries[:2*half]
	for start := 0; start < half; start += bucketLen {
		old := [bucketLen]uint64(a.entries[start:])
		clear(a.entries[start : start+bucketLen])
		low, high := start, start+half
		for _, e := range old {
			switch {
			case e == 0:
			case int(e>>countBits)&(half/bucketLen) == 0:
				a.entries[low] = e
				low++
			default:
				a.entries[high] = e
				high++
			}
		}
	}
}

func (a *admission) bytes() int { return resident(len(a.memory), 8*len(a.entries), pageBytes) }

// growth estimates the bytes that one call may add: as many as there are.
func (a *admission) growth() int {
	return resident(a.maxBytes, 16*max(len(a.entries), bucketLen), pageBytes) - a.bytes()
}

func (a *admission) close() {
	release(a.memory)
	a.memory, a.entries = nil, nil
}
