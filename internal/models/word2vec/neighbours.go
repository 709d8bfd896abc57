package word2vec

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/braid-ml/braid/communicator"
	"github.com/braid-ml/braid/internal/kernel"
)

const (
	shownWords      = 6
	shownNeighbours = 6
)

// neighbours keeps the words nearest to a few sample words, as the rows stream past.
type neighbours struct {
	words   []string
	samples []uint64
	rows    []float32 // of the samples
	nearest [][]neighbour
}

type neighbour struct {
	rank  int
	score float64 // the cosine, times the length of the sample's vector
}

func newNeighbours(ctx context.Context, v *vocabulary, table *communicator.Table) (*neighbours, error) {
	n := &neighbours{words: v.Words, samples: sampleWords(v.Words)}
	n.rows, n.nearest = make([]float32, len(n.samples)*table.Dim()), make([][]neighbour, len(n.samples))
	return n, readExactly(ctx, table, n.samples, n.rows)
}

// sampleWords picks frequent words, long ones if it can: the short ones are mostly grammar.
func sampleWords(words []string) (ranks []uint64) {
	const spacing = 8
	for _, letters := range []int{6, 1} {
		var found []uint64
		for rank := 0; rank < len(words) && len(found) < shownWords*spacing; rank++ {
			if utf8.RuneCountInString(words[rank]) >= letters {
				found = append(found, uint64(rank))
			}
		}
		if len(found) >= shownWords || letters == 1 {
			count := min(shownWords, len(found))
			for i := range count {
				ranks = append(ranks, found[i*len(found)/count])
			}
			break
		}
	}
	return ranks
}

func (n *neighbours) offer(rank int, row []float32) {
	// Rare words are poorly trained, and many are typing errors.
	if rank > max(len(n.words)/3, 1000) {
		return
	}
	length := math.Sqrt(float64(kernel.Dot(row, row)))
	for i, sample := range n.samples {
		if uint64(rank) == sample {
			continue
		}
		score := float64(kernel.Dot(row, n.rows[i*len(row):][:len(row)])) / length
		best := append(n.nearest[i], neighbour{rank, score}) //nolint:gocritic // stored below
		slices.SortFunc(best, func(a, b neighbour) int { return cmp.Compare(b.score, a.score) })
		n.nearest[i] = best[:min(len(best), shownNeighbours)]
	}
}

func (n *neighbours) String() string {
	var text strings.Builder
	text.WriteString("Nearest neighbours:\n")
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for i, sample := range n.samples {
		var words []string
		for _, near := range n.nearest[i] {
			words = append(words, n.words[near.rank])
		}
		fmt.Fprintf(table, "  %s\t%s\n", n.words[sample], strings.Join(words, ", "))
	}
	table.Flush()
	return text.String()
}
