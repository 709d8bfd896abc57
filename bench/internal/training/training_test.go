package training

import (
	"math"
	"os"
	"strings"
	"testing"
)

func TestAUC(t *testing.T) {
	labels := []bool{true, false, true, false}
	// Of the four pairs, two are in order and one is tied.
	if got, err := auc("0.9\n0.5\n0.1\n0.1\n", labels); err != nil || math.Abs(got-0.625) > 1e-12 {
		t.Errorf("got %v, %v", got, err)
	}
	for _, broken := range []string{"", "1 2 3", "1 2 3 x", "1 2 3 nan"} {
		if got, err := auc(broken, labels); err == nil {
			t.Errorf("%q scored %v", broken, got)
		}
	}
}

func TestEveryToolGetsTheSameClicks(t *testing.T) {
	const rows = 200
	dir := t.TempDir()
	if _, err := clickSlots(dir, rows*trainers, 0); err != nil {
		t.Fatal(err)
	}
	slots, err := os.ReadFile(partFile(dir, 0))
	if err != nil {
		t.Fatal(err)
	}
	random, lines := clickSource(trainSeed), strings.Split(string(slots), "\n")
	for _, line := range lines[:rows] {
		c := draw(random)
		ours, vw, paddle := strings.Fields(string(tsv(nil, &c))), strings.Fields(string(vwText(nil, &c))), strings.Fields(line)
		if len(vw) != len(ours)+1 || vw[len(vw)-1] != ours[len(ours)-1] || (vw[0] == "1") != (ours[0] == "1") {
			t.Fatalf("braid gets %v, and Vowpal Wabbit %v", ours, vw)
		}
		if len(paddle) != 5+numbers+categories || paddle[3] != ours[0] {
			t.Fatalf("braid gets %v, and Paddle %v", ours, paddle)
		}
	}
}
