package kernel

import "unsafe"

// AddRows adds the i'th row of x to the one that begins at rows[picks[i]], in order. The caller vouches for those.
func AddRows(rows []*float32, picks []uint32, x []float32, dim int) {
	if len(x) != len(picks)*dim {
		panic(badLengths)
	}
	if useAVX2 && len(x) > 0 {
		addRowsAVX2(&rows[0], &picks[0], len(picks), &x[0], dim)
		return
	}
	for i, pick := range picks {
		Add(unsafe.Slice(rows[pick], dim), x[i*dim:][:dim])
	}
}

// GatherRows is AddRows the other way: it copies those rows to x.
func GatherRows(rows []*float32, picks []uint32, x []float32, dim int) {
	if len(x) != len(picks)*dim {
		panic(badLengths)
	}
	if useAVX2 && len(x) > 0 {
		gatherRowsAVX2(&rows[0], &picks[0], len(picks), &x[0], dim)
		return
	}
	for i, pick := range picks {
		copy(x[i*dim:], unsafe.Slice(rows[pick], dim))
	}
}
