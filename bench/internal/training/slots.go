package training

import (
	"bufio"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strconv"
	"strings"
)

// This file prepares examples for Paddle's dataset feed, whose lines are slots: a count, and so many values.
// All the work here is left out of Paddle's time. Ids are dense, as its GeoSGD needs, and 0 is padding.

const trainers = 2

func appendSlot(line []byte, ids []int32) []byte {
	line = strconv.AppendInt(append(line, ' '), int64(len(ids)), 10)
	for _, id := range ids {
		line = strconv.AppendInt(append(line, ' '), int64(id), 10)
	}
	return line
}

// writeSlots writes count examples, each after a weight that falls from 1 to 0 as its rate should.
func writeSlots(path string, count int, example func(line []byte) []byte) error {
	return writeLines(path, count, func(line []byte, i int) []byte {
		return example(strconv.AppendFloat(append(line, "1 "...), 1-float64(i)/float64(count), 'f', 4, 32))
	})
}

func writeLines(path string, count int, line func(buffer []byte, i int) []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriterSize(file, 1<<20)
	for i := range count {
		_, _ = out.Write(append(line(out.AvailableBuffer(), i), '\n')) // Flush has the error
	}
	return errors.Join(out.Flush(), file.Close())
}

func partFile(dir string, part int) string { return filepath.Join(dir, fmt.Sprint("part", part)) }

// clickSlots writes the clicks that braid gets, and returns the rows that their table needs.
func clickSlots(dir string, train, test int) (rows int, err error) {
	known := map[[2]uint32]int32{}
	var ids []int32
	add := func(column int, value uint32) {
		key := [2]uint32{uint32(column), value}
		if known[key] == 0 {
			known[key] = int32(len(known) + 1)
		}
		ids = append(ids, known[key])
	}
	random := clickSource(trainSeed)
	example := func(line []byte) []byte {
		c := draw(random)
		ids = ids[:0]
		for i, n := range c.counts {
			add(i, uint32(bucket(n)))
		}
		for i, id := range c.ids {
			add(numbers+i, id)
		}
		return appendSlot(append(line, ' ', '1', ' ', c.label), ids)
	}
	for part := range trainers {
		err = errors.Join(err, writeSlots(partFile(dir, part), train/trainers, example))
	}
	random = clickSource(testSeed)
	err = errors.Join(err, writeSlots(filepath.Join(dir, "test"), test, example))
	return len(known) + 1, err
}

// The reference settings of word2vec, which are braid's defaults.
const (
	reach, negatives, minCount = 5, 5, 5
	sample                     = 1e-4
)

// window is the words around a centre.
type window struct {
	words  [2 * reach]int32
	centre int32
}

// wordSlots writes the vocabulary and one epoch of windows, shuffled, and returns the rows that their tables need.
func wordSlots(dir, text string) (rows int, err error) {
	counts := map[string]float64{}
	for word := range strings.FieldsSeq(text) {
		counts[word]++
	}
	maps.DeleteFunc(counts, func(_ string, n float64) bool { return n < minCount })
	words, ids := slices.Sorted(maps.Keys(counts)), map[string]int32{}
	total, noise := 0.0, []float64{0}
	for i, word := range words {
		ids[word], total, noise = int32(i+1), total+counts[word], append(noise, noise[i]+math.Pow(counts[word], 0.75))
	}

	random := rand.New(rand.NewPCG(1, 0))
	var windows []window
	for line := range strings.Lines(text) {
		var kept []int32
		for word := range strings.FieldsSeq(line) {
			if ratio := sample * total / counts[word]; ids[word] > 0 && random.Float64() < math.Sqrt(ratio)+ratio {
				kept = append(kept, ids[word])
			}
		}
		for at := 0; at < len(kept) && len(kept) > 1; at++ {
			w, r := window{centre: kept[at]}, 1+random.IntN(reach)
			copy(w.words[copy(w.words[:], kept[max(at-r, 0):at]):], kept[at+1:min(at+r+1, len(kept))])
			windows = append(windows, w)
		}
	}
	random.Shuffle(len(windows), func(i, j int) { windows[i], windows[j] = windows[j], windows[i] })

	each := len(windows) / trainers
	for part := range trainers {
		err = errors.Join(err, writeSlots(partFile(dir, part), each, func(line []byte) []byte {
			w := &windows[0]
			windows = windows[1:]
			targets := [1 + negatives]int32{w.centre}
			for i := range negatives {
				targets[1+i] = int32(sort.SearchFloat64s(noise, (1-random.Float64())*noise[len(words)]))
			}
			return appendSlot(appendSlot(line, w.words[:]), targets[:])
		}))
	}
	return len(words) + 1, errors.Join(err, os.WriteFile(filepath.Join(dir, "words"), []byte(strings.Join(words, "\n")), 0o600))
}
