package rowstore

import "golang.org/x/sys/unix"

// adviseHuge asks for huge pages, which spare random reads most of their TLB misses.
func adviseHuge(b []byte) {
	_ = unix.Madvise(b, unix.MADV_HUGEPAGE) // a kernel without them refuses, at no harm
}
