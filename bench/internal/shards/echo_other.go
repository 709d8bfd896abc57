//go:build !linux

package shards

import "net"

func unpace(net.Conn) {}
