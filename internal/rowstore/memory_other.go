//go:build !linux

package rowstore

func adviseHuge([]byte) {}
