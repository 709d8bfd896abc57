package kernel

import (
	"slices"
	"testing"
)

func TestRowsAreAddedAndGatheredByTheirPicks(t *testing.T) {
	picks := []uint32{2, 0, 2, 2, 1}
	for dim := 1; dim <= 41; dim++ {
		x, table := make([]float32, len(picks)*dim), make([]float32, 4*dim)
		want, gathered := slices.Clone(table), []float32(nil)
		for i := range x {
			x[i] = 1 / float32(i+1)
			want[int(picks[i/dim])*dim+i%dim] += x[i]
		}
		for _, pick := range picks {
			gathered = append(gathered, want[int(pick)*dim:][:dim]...)
		}
		rows := []*float32{&table[0], &table[dim], &table[2*dim]}
		AddRows(rows, picks, x, dim)
		GatherRows(rows, picks, x, dim)
		if !slices.Equal(table, want) || !slices.Equal(x, gathered) {
			t.Fatalf("dim %d: the table is %v, want %v; gathered %v, want %v", dim, table, want, x, gathered)
		}
	}
}
