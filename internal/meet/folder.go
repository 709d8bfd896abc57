package meet

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
)

const (
	// A round tries the newest cards, and a few others in case clocks or crashes have buried the live ones.
	newestCards, otherCards = 3, 3
	maxCard                 = 1 << 10
)

// folder is where the ranks that may lead each leave a card with their address.
// A card is only a hint: one whose writer has died leads nowhere, and harms nothing.
type folder struct {
	path string
	run  uint64
}

func (f folder) prefix() string          { return fmt.Sprintf("braid-%016x-", f.run) }
func (f folder) card(node string) string { return filepath.Join(f.path, f.prefix()+node) }

func (f folder) fail(err error) error {
	return invalid("folder %s: %w; set BRAID_FOLDER (Config.Folder) to one that all ranks can write", f.path, err)
}

func (f folder) create() error {
	if err := os.MkdirAll(f.path, 0o777); err != nil {
		return f.fail(err)
	}
	return nil
}

func (f folder) write(node, addr string) error {
	card := fmt.Appendf(nil, "%s %s\n", addr, machine())
	if err := renameio.WriteFile(f.card(node), card, 0o666, renameio.WithTempDir(f.path)); err != nil {
		return f.fail(err)
	}
	return nil
}

func (f folder) remove(node string) error {
	if err := os.Remove(f.card(node)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// read returns addresses to try. Its error explains why they may not be enough.
func (f folder) read() (addrs []string, trouble error) {
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return nil, f.fail(err)
	}
	type card struct {
		name    string
		written time.Time
	}
	var cards []card
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), f.prefix()) {
			continue
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() <= maxCard {
			cards = append(cards, card{entry.Name(), info.ModTime()})
		}
	}
	slices.SortFunc(cards, func(a, b card) int { return b.written.Compare(a.written) })
	older := cards[min(len(cards), newestCards):]
	rand.Shuffle(len(older), func(i, j int) { older[i], older[j] = older[j], older[i] })

	for _, card := range cards[:min(len(cards), newestCards+otherCards)] {
		text, _ := os.ReadFile(filepath.Join(f.path, card.name)) // its writer may just have left
		addr, host, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
		switch at, err := netip.ParseAddrPort(addr); {
		case err != nil:
		case at.Addr().IsLoopback() && host != machine():
			trouble = fmt.Errorf("the rank on %q that wrote %s listens only on loopback; set BRAID_BIND=:0 and BRAID_SECRET on all ranks", host, card.name)
		default:
			addrs = append(addrs, addr)
		}
	}
	return addrs, trouble
}
