package word2vec

import (
	"bufio"
	"context"
	"fmt"
	"path/filepath"
	"strconv"

	"github.com/google/renameio/v2"

	"github.com/braid-ml/braid/communicator"
)

const vectorsFile = "vectors.txt"

// writeVectors replaces dir/vectors.txt atomically, and shows each row to visit on the way.
func writeVectors(ctx context.Context, dir string, v *vocabulary, table *communicator.Table, visit func(rank int, row []float32)) error {
	path := filepath.Join(dir, vectorsFile)
	file, err := renameio.NewPendingFile(path, renameio.WithTempDir(dir), renameio.WithPermissions(0o666))
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	defer func() { _ = file.Cleanup() }()

	const batch = 2048
	dim := table.Dim()
	out := bufio.NewWriterSize(file, 1<<20) // keeps its first error for Flush
	fmt.Fprintf(out, "%d %d\n", len(v.Words), dim)
	rows, ids := make([]float32, batch*dim), make([]uint64, 0, batch)
	var line []byte
	for first := 0; first < len(v.Words); first += batch {
		ids = ids[:0]
		for rank := first; rank < min(first+batch, len(v.Words)); rank++ {
			ids = append(ids, uint64(rank))
		}
		if err := readExactly(ctx, table, ids, rows[:len(ids)*dim]); err != nil {
			return err
		}
		for i := range ids {
			row := rows[i*dim:][:dim]
			visit(first+i, row)
			line = append(line[:0], v.Words[first+i]...)
			for _, x := range row {
				line = strconv.AppendFloat(append(line, ' '), float64(x), 'f', -1, 32)
			}
			line = append(line, '\n')
			_, _ = out.Write(line)
		}
	}
	if err = out.Flush(); err == nil {
		err = file.CloseAtomicallyReplace()
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}
