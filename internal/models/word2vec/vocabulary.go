package word2vec

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
)

const (
	vocabularyBlob = "word2vec/vocabulary"

	// maxDistinct bounds the memory for counting: past it, the rarest words so far are forgotten.
	maxDistinct = 10_000_000
)

// vocabulary is the words that get a vector, the most frequent first.
type vocabulary struct {
	Words  []string `json:"words"`
	Counts []int64  `json:"counts"`
}

// shareVocabulary returns the job's vocabulary. Part 0 makes it, unless an earlier run did.
func shareVocabulary(ctx context.Context, run models.Run, text *corpus, minCount int) (*vocabulary, error) {
	job, err := run.Comm.Job(ctx)
	if err != nil {
		return nil, err
	}
	if run.Part == 0 && !slices.Contains(job.Published, vocabularyBlob) {
		if len(job.Variables) > 0 {
			return nil, protocol.Errorf(protocol.ErrMismatch, "job %q holds a model that is not word2vec; pass --fresh to drop it, or choose another --job", job.Name)
		}
		v, err := countWords(ctx, text, minCount)
		if err != nil {
			return nil, err
		}
		data, err := json.Marshal(v)
		if err != nil {
			return nil, err
		}
		return v, run.Comm.Publish(ctx, vocabularyBlob, data)
	}
	data, err := run.Comm.Await(ctx, vocabularyBlob)
	if err != nil {
		return nil, err
	}
	v := new(vocabulary)
	if err := json.Unmarshal(data, v); err != nil || len(v.Words) < 2 || len(v.Words) != len(v.Counts) {
		return nil, protocol.Errorf(protocol.ErrMismatch, "job %q holds a vocabulary that this braid cannot read; pass --fresh to drop it", job.Name)
	}
	return v, nil
}

func countWords(ctx context.Context, text *corpus, minCount int) (*vocabulary, error) {
	counts := map[string]*int64{} // pointers, so that counting a known word copies no string
	floor, pairs, inLine := int64(0), false, 0
	words := newTokenizer()
	for piece, err := range text.pieces() {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		words.split(piece, func(word []byte) {
			if word == nil {
				pairs, inLine = pairs || inLine > 1, 0
				return
			}
			inLine++
			n := counts[string(word)]
			if n == nil {
				n = new(int64)
				counts[string(word)] = n
			}
			*n++
		})
		if len(counts) > maxDistinct {
			floor++
			maps.DeleteFunc(counts, func(_ string, n *int64) bool { return *n <= floor })
		}
	}
	v := new(vocabulary)
	for word, n := range counts {
		if *n >= int64(minCount) {
			v.Words = append(v.Words, word)
		}
	}
	if len(v.Words) < 2 {
		remedy := fmt.Sprintf("%d of them occur %d times or more; give more text, or lower --min-count", len(v.Words), minCount)
		if len(counts) < 2 {
			remedy = "a word is a run of letters, without digits"
		}
		return nil, protocol.Errorf(protocol.ErrInvalid, "too few words to train on: the text has %d different ones, and %s", len(counts), remedy)
	}
	if !pairs {
		return nil, protocol.Errorf(protocol.ErrInvalid, "no line of the text has two words, and a word learns only from those on its line; put a sentence or a paragraph on each line")
	}
	slices.SortFunc(v.Words, func(a, b string) int { return cmp.Or(cmp.Compare(*counts[b], *counts[a]), cmp.Compare(a, b)) })
	for _, word := range v.Words {
		v.Counts = append(v.Counts, *counts[word])
	}
	return v, nil
}
