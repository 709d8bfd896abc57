package rowstore

import (
	"math/bits"
	"sort"

	"github.com/braid-ml/braid/internal/wire"
)

const (
	// fixedBytes covers a store's own structures and its updater.
	fixedBytes = 2048
	// maxAdmissionBytes holds the counts of a million ids.
	maxAdmissionBytes = 8 << 20
	// admissionShare is the part of a limit that admission counts may take, at most.
	admissionShare = 8
)

// budget is how a partition spends its part of MaxBytes.
type budget struct {
	rows           int
	admissionBytes int // a power of two, or 0
}

func newBudget(t *wire.Table, stride, partitions int) (budget, error) {
	if t.MaxBytes == 0 {
		return budget{rows: maxRows, admissionBytes: admissionBytes(t, admissionShare*maxAdmissionBytes)}, nil
	}
	needs := func(rows, limit int) int {
		a := newArena(stride, rows)
		return fixedBytes + a.maxBytes() + maxIndexBytes(rows) + cost(admissionBytes(t, limit))
	}
	limit := int(t.MaxBytes) / partitions
	rows := sort.Search(min(maxRows, limit/stride), func(n int) bool { return needs(n+1, limit) > limit })
	if rows == 0 {
		enough := needs(1, 0)
		for needs(1, enough) > enough {
			enough = needs(1, enough)
		}
		return budget{}, invalid("MaxBytes is %d, too little for a row of %d bytes in each of %d partitions; give at least %d",
			t.MaxBytes, stride, partitions, enough*partitions)
	}
	return budget{rows: rows, admissionBytes: admissionBytes(t, limit)}, nil
}

func admissionBytes(t *wire.Table, limit int) int {
	if t.Admit <= 1 {
		return 0
	}
	n := min(max(limit/admissionShare, bucketBytes), maxAdmissionBytes)
	return 1 << (bits.Len(uint(n)) - 1)
}
