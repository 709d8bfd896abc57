package membership

import (
	"errors"
	"fmt"

	"github.com/hashicorp/memberlist"

	"github.com/braid-ml/braid/internal/link"
	"github.com/braid-ml/braid/internal/protocol"
	"github.com/braid-ml/braid/internal/wire"
)

const maxMembers = 4096

// parseMember checks what gossip says of a node. memberlist bounds only what a node says of itself.
func parseMember(n *memberlist.Node) (Member, error) {
	meta := new(wire.Member)
	switch {
	case n.Name == "" || !link.Printable(n.Name):
		return Member{}, errors.New("its name is malformed")
	case n.Addr.To16() == nil || n.Addr.IsUnspecified() || n.Port == 0:
		return Member{}, errors.New("nothing can reach its address")
	case len(n.Meta) > memberlist.MetaMaxSize:
		return Member{}, fmt.Errorf("its metadata is over %d bytes", memberlist.MetaMaxSize)
	case meta.UnmarshalVT(n.Meta) != nil, !link.Printable(meta.Cluster), meta.Job != "" && protocol.CheckName("job", meta.Job) != nil:
		return Member{}, errors.New("its metadata is malformed")
	}
	return Member{n.Name, n.Address(), meta}, nil
}
