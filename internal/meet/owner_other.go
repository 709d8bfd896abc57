//go:build !linux

package meet

func socketOwner(string) int { return 0 }
