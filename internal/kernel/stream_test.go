package kernel

import (
	"slices"
	"testing"
)

func TestStreamCopiesAtAnyAlignment(t *testing.T) {
	x := make([]float32, 100)
	for i := range x {
		x[i] = float32(i + 1)
	}
	for offset := range 17 {
		for n := range len(x) {
			got, want := make([]float32, 128), make([]float32, 128)
			Stream(got[offset:][:n], x[:n])
			if copy(want[offset:], x[:n]); !slices.Equal(got, want) {
				t.Fatalf("%d floats at offset %d: got %v", n, offset, got)
			}
		}
	}
}
