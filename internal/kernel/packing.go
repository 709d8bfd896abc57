package kernel

// Packing is a way to store floats in fewer bits. It takes them in groups, of which the last may
// be short. A group starts on a byte, with its scale, if any, as a bfloat16.
//
// Finite floats unpack as finite ones. A NaN or an infinity unpacks as one of the two, and so
// does the rest of its group if there is a scale.
type Packing struct {
	bits, header int
	pack         func(dst []byte, x []float32) // one group
	unpack       func(dst []float32, src []byte)
	packAVX2     func(packed *byte, x *float32, n, groups int) // groups of n floats, at least a vector each
	unpackAVX2   func(packed *byte, x *float32, n, groups int)
}

// The packings.
var (
	// FP16 is IEEE half precision, times a power of two that puts the group's top near 2^15.
	FP16 = &Packing{16, scaleBytes, packFP16, unpackFP16, packFP16AVX2, unpackFP16AVX2}
	// BF16 is the upper half of a float32. It has no scale.
	BF16 = &Packing{16, 0, packBF16, unpackBF16, packBF16AVX2, unpackBF16AVX2}
	// Int8 is a whole number within ±127, times the scale.
	Int8 = &Packing{8, scaleBytes, packInt8, unpackInt8, packInt8AVX2, unpackInt8AVX2}
	// Int4 is a whole number within ±7, times the scale. It has no assembly: it is for slow links.
	Int4 = &Packing{4, scaleBytes, packInt4, unpackInt4, nil, nil}
	// Signs is a sign, for the group's mean magnitude.
	Signs = &Packing{1, scaleBytes, packSigns, unpackSigns, packSignsAVX2, unpackSignsAVX2}
)

// Size returns the bytes that n floats take.
func (p *Packing) Size(n, group int) int {
	size := n / group * p.groupSize(group)
	if n%group != 0 {
		size += p.groupSize(n % group)
	}
	return size
}

func (p *Packing) groupSize(n int) int { return p.header + (n*p.bits+7)/8 }

// Pack writes x to dst, whose length must be its Size.
func (p *Packing) Pack(dst []byte, x []float32, group int) {
	p.each(dst, x, group, p.packAVX2, p.pack)
}

// Unpack reads dst from src, whose length must be its Size. Any bytes will do.
func (p *Packing) Unpack(dst []float32, src []byte, group int) {
	p.each(src, dst, group, p.unpackAVX2, func(packed []byte, x []float32) { p.unpack(x, packed) })
}

func (p *Packing) each(packed []byte, x []float32, group int,
	vector func(*byte, *float32, int, int), portable func([]byte, []float32)) {
	if len(packed) != p.Size(len(x), group) {
		panic(badLengths)
	}
	for len(x) > 0 {
		n, groups := min(group, len(x)), 1
		size := p.groupSize(n)
		if usePacking && vector != nil && n >= lanes {
			groups = len(x) / n
			vector(&packed[0], &x[0], n, groups)
		} else {
			portable(packed[:size], x[:n])
		}
		packed, x = packed[groups*size:], x[groups*n:]
	}
}
