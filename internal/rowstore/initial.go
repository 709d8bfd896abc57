package rowstore

import (
	"math"

	"github.com/zeebo/xxh3"

	"github.com/braid-ml/braid/internal/wire"
)

// initializer gives a row its first values. A model reads them for every id that it has no
// row for, also after a restore, so they are as fixed as a file format.
type initializer struct {
	kind  wire.Table_Init
	scale float32
	key   uint64
}

func newInitializer(v *wire.Variable) initializer {
	return initializer{kind: v.Table.Init, scale: float32(v.Table.InitScale), key: xxh3.HashStringSeed(v.Name, v.Table.Seed)}
}

// Initial returns a function that gives a row of the table its first values.
func Initial(v *wire.Variable) func(row []float32, id uint64) {
	in := newInitializer(v)
	return in.fill
}

func (in *initializer) fill(row []float32, id uint64) {
	switch in.kind {
	case wire.Table_INIT_CONSTANT:
		for i := range row {
			row[i] = in.scale
		}
	case wire.Table_INIT_UNIFORM, wire.Table_INIT_NORMAL:
		r := splitMix(mix(mix(id) ^ in.key))
		for i := 0; i < len(row); i += 2 {
			x, y := r.uniform()
			if in.kind == wire.Table_INIT_NORMAL {
				x, y = r.normal(x, y)
			}
			row[i] = in.scale * x
			if i+1 < len(row) {
				row[i+1] = in.scale * y
			}
		}
	default:
		clear(row)
	}
}

// splitMix is the SplitMix64 generator. Package math/rand would not do: its normal values
// go through math.Exp and math.Log, whose last bit may differ between CPUs.
type splitMix uint64

// uniform returns two odd multiples of 2^-24 between -1 and 1.
func (r *splitMix) uniform() (x, y float32) {
	*r += 0x9e3779b97f4a7c15
	h := mix(uint64(*r))
	return float32(int32(h)>>7|1) * 0x1p-24, float32(int32(h>>32)>>7|1) * 0x1p-24
}

// normal turns a uniform pair into a normal one by Marsaglia's polar method.
func (r *splitMix) normal(x, y float32) (float32, float32) {
	for ; ; x, y = r.uniform() {
		if s := float32(x*x) + float32(y*y); s < 1 {
			f := float32(math.Sqrt(float64(-2 * log(s) / s)))
			return x * f, y * f
		}
	}
}

// log splits x into 2^e * m with m near 1, and sums the series of 2*atanh((m-1)/(m+1)).
func log(x float32) float32 {
	bits := math.Float32bits(x)
	e := int32(bits-math.Float32bits(math.Sqrt2/2)) >> 23
	m := math.Float32frombits(bits - uint32(e)<<23)
	t := (m - 1) / (m + 1)
	u := t * t
	series := 2 + float32(u*(2.0/3+float32(u*(2.0/5+float32(u*(2.0/7))))))
	return float32(float32(e)*math.Ln2) + float32(t*series)
}

// mix is SplitMix64's output function, a bijection.
func mix(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
