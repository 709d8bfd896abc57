package codec

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

// Speeds count the bytes of float32. Run with -tags purego for the portable code.
func bothWays(b *testing.B, name string, size int, write func([]byte) []byte, read func([]byte) ([]byte, error)) {
	payload := write(nil)
	b.Run(name+"/append", func(b *testing.B) {
		b.SetBytes(int64(size))
		for b.Loop() {
			payload = write(payload[:0])
		}
		b.ReportMetric(float64(size)/float64(len(payload)), "x-smaller")
	})
	b.Run(name+"/read", func(b *testing.B) {
		b.SetBytes(int64(size))
		for b.Loop() {
			if _, err := read(payload); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkVector(b *testing.B) {
	const n = 1 << 18
	c, x, got := newCoder(), normal(rand.New(rand.NewPCG(1, 0)), n, 1), make([]float32, n)
	for _, s := range []Spec{
		{}, {Format: FP16}, {Format: BF16}, {Format: Int8}, {Format: Int4}, {Format: OneBit},
		{Raw, Top, 0.01}, {Int8, Top, 0.25}, {Raw, Random, 0.01}, {Format: dithered | 4}, {Format: dithered | natural | 4},
	} {
		bothWays(b, name(s), 4*n,
			func(dst []byte) []byte { return c.Append(dst, s, x) },
			func(src []byte) ([]byte, error) { return c.Read(src, got) })
	}
}

func BenchmarkRows(b *testing.B) {
	const rows = 1000
	for _, dim := range []int{1, 16, 100} {
		c, x, got := newCoder(), normal(rand.New(rand.NewPCG(1, 0)), rows*dim, 1), make([]float32, rows*dim)
		for _, f := range formats[1:] {
			bothWays(b, fmt.Sprintf("dim=%d/%s", dim, name(Spec{Format: f})), 4*len(x),
				func(dst []byte) []byte { return c.AppendRows(dst, f, x, dim) },
				func(src []byte) ([]byte, error) { return c.ReadRows(src, got, dim) })
		}
	}
}

func BenchmarkIDs(b *testing.B) {
	for _, gap := range []uint64{4, 100, 1 << 48} {
		ids, got := spaced(rand.New(rand.NewPCG(1, 0)), 10000, gap), make([]uint64, 10000)
		bothWays(b, fmt.Sprint("gap=", gap), 8*len(ids),
			func(dst []byte) []byte { return AppendIDs(dst, ids) },
			func(src []byte) ([]byte, error) { _, rest, err := ReadIDs(src, got, len(got)); return rest, err })
	}
}
