package wordsim

import (
	"math"
	"os"
	"path/filepath"
	"testing"
)

func TestScore(t *testing.T) {
	write := func(text string) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	// The ratings rank 4, 2.5, 2.5, 1 and the cosines 4, 3, 1, 2, which correlate by 3/√22.5.
	ratings := write("# a comment\nA\tb\t9\na\tc\t5\na\td\t5\na\te\t1\na\tunknown\t7\n")
	score, pairs, err := Score(ratings, write("5 2\na 1 0\nb 1 0.1\nc 9 9\nd -1 0\ne 0 2\n"))
	if err != nil || pairs != 4 || math.Abs(score-3/math.Sqrt(22.5)) > 1e-9 {
		t.Errorf("got %v on %d pairs, %v", score, pairs, err)
	}
	for _, broken := range []string{"", "2 2\na 1 0\nb 1\n", "2 2\na 1 0\nb 1 x\n", "4 1\na 1\nb 1\nc 1\nd NaN\n"} {
		if score, _, err := Score(ratings, write(broken)); err == nil {
			t.Errorf("%q scored %v", broken, score)
		}
	}
}
