package checkpoint

import (
	"slices"
	"time"
)

// KeepBlock takes the next block of a dense variable from the checkpoint that this one amends.
func (w *Writer) KeepBlock() error {
	return w.do(func() error {
		v := w.current
		if w.base == nil || v == nil || v.table || v.items == v.size {
			return invalid("there is no earlier block to keep")
		}
		if entry := &w.manifest.Variables[v.index]; entry.Amends == nil {
			entry.Amends = new(amendment)
			for block := range v.blocks {
				entry.Amends.Blocks = append(entry.Amends.Blocks, block)
			}
		}
		v.blocks++
		v.items = min(v.size, v.items+DenseBlock)
		return nil
	})
}

// KeepRows takes the rows that the current table is not given from the checkpoint that this one
// amends, but for those in the replaced ones of its partitions. Of repeated ids, the last wins.
func (w *Writer) KeepRows(partitions int, replaced []int) error {
	return w.do(func() error {
		if w.base == nil || w.current == nil || !w.current.table {
			return invalid("there are no earlier rows to keep")
		}
		w.manifest.Variables[w.current.index].Amends = &amendment{Partitions: partitions, Replaced: slices.Sorted(slices.Values(replaced))}
		return nil
	})
}

// KeepBlob takes a blob from the checkpoint that this one amends.
func (w *Writer) KeepBlob(name string) error {
	return w.do(func() error {
		if w.base != nil && !w.blobs[name] {
			if i := slices.IndexFunc(w.base.Blobs, func(b blobEntry) bool { return b.Name == name }); i >= 0 {
				w.blobs[name] = true
				w.manifest.Blobs = append(w.manifest.Blobs, blobEntry{name, w.base.Blobs[i].Bytes, true})
				return nil
			}
		}
		return invalid("there is no earlier blob %q to keep", name)
	})
}

// Mark stores in a checkpoint of a series what its successor needs to find the changes since.
func (w *Writer) Mark(marks []byte) { w.manifest.Periodic.Marks = marks }

// link completes the manifest of a periodic checkpoint. One that has kept nothing stands alone.
func (w *Writer) link() {
	m := &w.manifest
	m.Periodic.Time = time.Now().UTC()
	if slices.ContainsFunc(m.Variables, func(v variableEntry) bool { return v.Amends != nil }) ||
		slices.ContainsFunc(m.Blobs, func(b blobEntry) bool { return b.Kept }) {
		m.Version, m.Earlier = 2, w.base.saves()
	}
}
