package link

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/braid-ml/braid/internal/secure"
)

// A shared-memory link is a memory file with an arena and a ring for each direction,
// and a socket for each ring, which wakes a sleeping end and shows when the other has
// died. The caller makes the file and passes it over an abstract socket. Nothing
// has a path, so everything vanishes with its processes.

const segmentSize = arenaSize + 2*(ringHeader+ringSize)

func sharedAddr(node string) *net.UnixAddr { return &net.UnixAddr{Net: "unix", Name: "@braid/" + node} }

// ListenShared listens for callers on this host.
func ListenShared(node string) (net.Listener, error) {
	return net.Listen("unix", sharedAddr(node).Name)
}

// dialShared returns nil if the shard is out of reach this way.
func dialShared(ctx context.Context, node string, keys *secure.Keys) stream {
	c, err := net.DialUnix("unix", nil, sharedAddr(node))
	if err != nil {
		return nil
	}
	Mark(c)
	var s stream
	err = guarded(ctx, c, func() (err error) {
		if err = vouch(c, node, keys, func(purpose string) (*tls.Conn, error) { return keys.Client(c, purpose) }); err == nil {
			s, err = offerSegment(c)
		}
		return err
	})
	if err != nil {
		discard(s)
		return nil
	}
	return s
}

// discard closes a stream that was made just as its handshake ran out of time.
func discard(s stream) {
	if s != nil {
		s.Close()
	}
}

// vouch checks the other end before any memory is shared: it is this user's, and has the keys.
//
// What follows is in the clear, so the proof must not be one that a go-between could pass on. It is
// for one socket name in one network namespace of one running kernel, which only the shard holds.
func vouch(c *net.UnixConn, shard string, keys *secure.Keys, handshake func(purpose string) (*tls.Conn, error)) error {
	if err := sameUser(c); err != nil || keys == nil {
		return err
	}
	boot, bootErr := os.ReadFile("/proc/sys/kernel/random/boot_id")
	namespace, namespaceErr := os.Readlink("/proc/self/ns/net")
	if err := errors.Join(bootErr, namespaceErr); err != nil {
		return err
	}
	_, err := handshake(fmt.Sprintf("braid-shared-%x", sha256.Sum256(fmt.Append(boot, namespace, shard))))
	return err
}

func offerSegment(c *net.UnixConn) (stream, error) {
	memory, err := unix.MemfdCreate("braid", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	defer unix.Close(memory)
	if err := errors.Join(unix.Fchmod(memory, 0o600), unix.Ftruncate(memory, segmentSize)); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(uintptr(memory), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK); err != nil {
		return nil, err
	}
	bells, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(bells[1])
	mark(bells[0])
	mark(bells[1])
	second := os.NewFile(uintptr(bells[0]), "shared memory")
	var segment []byte
	if _, _, err = c.WriteMsgUnix([]byte{0}, unix.UnixRights(memory, bells[1]), nil); err == nil {
		segment, err = mapSegment(memory)
	}
	if err != nil {
		second.Close()
		return nil, err
	}
	return newSharedStream(segment, 0, c, second), nil
}

// Shared takes over a connection from the listener of ListenShared.
func (a Acceptor) Shared(ctx context.Context, c net.Conn) (*Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	var s stream
	err := guarded(ctx, c, func() (err error) {
		local := c.(*net.UnixConn)
		if err = vouch(local, a.Node, a.Keys, func(purpose string) (*tls.Conn, error) { return a.Keys.Server(c, purpose) }); err == nil {
			s, err = takeSegment(local)
		}
		return err
	})
	if err != nil {
		discard(s)
		return nil, err
	}
	return a.greet(ctx, s, c)
}

func takeSegment(c *net.UnixConn) (stream, error) {
	rights := make([]byte, unix.CmsgSpace(2*4))
	_, n, _, _, err := c.ReadMsgUnix(make([]byte, 1), rights)
	if err != nil {
		return nil, err
	}
	var files []int
	if messages, _ := unix.ParseSocketControlMessage(rights[:n]); len(messages) == 1 {
		files, _ = unix.ParseUnixRights(&messages[0])
	}
	if len(files) > 0 {
		defer unix.Close(files[0])
	}
	if len(files) != 2 {
		return nil, errors.New("the caller passed no shared memory")
	}
	second := os.NewFile(uintptr(files[1]), "shared memory")
	segment, err := mapSegment(files[0])
	if err != nil {
		second.Close()
		return nil, err
	}
	return newSharedStream(segment, 1, second, c), nil
}

// mapSegment refuses a file that is short or could shrink: touching it would kill the process.
func mapSegment(memory int) ([]byte, error) {
	var stat unix.Stat_t
	seals, err := unix.FcntlInt(uintptr(memory), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 || unix.Fstat(memory, &stat) != nil || stat.Size != segmentSize {
		return nil, errors.New("the shared memory is unsealed or of another size")
	}
	return unix.Mmap(memory, 0, segmentSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
}

func sameUser(c *net.UnixConn) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	if err := raw.Control(func(fd uintptr) { peer, _ = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); err != nil {
		return err
	}
	if peer == nil || int(peer.Uid) != os.Geteuid() {
		return errors.New("the other end belongs to another user")
	}
	return nil
}

func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

type sharedStream struct {
	arena   *arena
	out, in *ring
}

// newSharedStream is the end that writes ring out, 0 or 1, and reads the other.
func newSharedStream(segment []byte, out int, outBell, inBell bell) stream {
	a := newArena(segment)
	runtime.AddCleanup(a, func(segment []byte) { _ = unix.Munmap(segment) }, segment)
	ring := func(i int) []byte { return segment[arenaSize+i*(ringHeader+ringSize):] }
	return &sharedStream{a, newRing(a, ring(out), outBell), newRing(a, ring(1-out), inBell)}
}

func (s *sharedStream) Read(p []byte) (int, error)                { return s.in.read(p) }
func (s *sharedStream) Buffered() int                             { return int(s.in.filled()) }
func (s *sharedStream) write(parts *net.Buffers, wait bool) error { return s.out.write(parts, wait) }
func (s *sharedStream) Close() error                              { return errors.Join(s.in.close(), s.out.close()) }
func (s *sharedStream) shared() *arena                            { return s.arena }
func (s *sharedStream) await() error                              { return s.in.sleep(s.in.reader, s.in.readable) }
func (s *sharedStream) peek(p []byte) bool                        { return s.in.peek(p) }
func (s *sharedStream) poll(on bool)                              { s.in.poll(on) }
func (s *sharedStream) rest()                                     { s.in.spinner.skip() }
func (s *sharedStream) wake()                                     { s.in.rouse() }
func (s *sharedStream) holds(n int) bool                          { return s.Buffered() >= n }
