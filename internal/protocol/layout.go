package protocol

import (
	"fmt"
	"math/bits"
	"unicode/utf8"

	"github.com/braid-ml/braid/internal/wire"
)

const (
	// PartitionValues is the most values in a dense partition: 256 KiB, which stays
	// in cache from the socket to the optimizer. Checkpoints store state by this unit.
	PartitionValues = 1 << 16
	// FuseValues is the size up to which dense variables share a partition.
	FuseValues = PartitionValues / 4
	// MaxValues bounds a dense variable at 64 GiB.
	MaxValues = 1 << 34
	// MaxBlob bounds one published blob.
	MaxBlob = 256 << 20
	// MaxBlobs bounds all those of a job.
	MaxBlobs = 1 << 30
	// MaxReplicas is the most copies that a partition is meant to have.
	MaxReplicas = 2
	// MaxName keeps a job's name within the 512 bytes of gossip metadata.
	MaxName = 255
)

// Values returns the length of a dense variable, or 0 if its shape is out of bounds.
func Values(shape []int64) int {
	n := int64(1)
	for _, d := range shape {
		if d <= 0 || d > MaxValues/n {
			return 0
		}
		n *= d
	}
	return int(n)
}

// DensePartitions returns how many partitions hold n values.
func DensePartitions(n int) int { return (n + PartitionValues - 1) / PartitionValues }

// Span returns the values that partition i of a dense variable of length n holds.
func Span(n, i int) (from, to int) {
	return i * PartitionValues, min(n, (i+1)*PartitionValues)
}

// TablePartitions returns how many partitions a table gets: the same number on
// each shard, and at least 8 so that trainers seldom meet in one.
func TablePartitions(shards int) int { return (8 + shards - 1) / shards * shards }

// RowsPerCall returns how many rows travel in one call: a power of two, and
// about a dense partition's worth.
func RowsPerCall(dim int) int {
	return 1 << (bits.Len(uint(max(1, PartitionValues/max(dim, 4)))) - 1)
}

// CheckName refuses a name that a job, variable, barrier or blob cannot have.
func CheckName(what, name string) error {
	if name == "" || len(name) > MaxName || !utf8.ValidString(name) {
		return Errorf(ErrInvalid, "%s name %.40q: want 1 to %d bytes of UTF-8", what, name, MaxName)
	}
	return nil
}

// Shape describes a variable's form for a message.
func Shape(v *wire.Variable) string {
	if v.Table != nil {
		return fmt.Sprintf("a table of dim %d", v.Table.Dim)
	}
	if len(v.Shape) == 0 {
		return "dense"
	}
	return fmt.Sprintf("dense %v", v.Shape)
}
