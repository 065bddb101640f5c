package handover

import (
	"context"
	"errors"

	"github.com/quorate/quorate/crypto/receipt"
	"github.com/quorate/quorate/node/swarm"
	"github.com/quorate/quorate/protocols/handover"
	"github.com/quorate/quorate/protocols/journal"
	"github.com/quorate/quorate/protocols/roster"
	"github.com/quorate/quorate/protocols/wire"
)

// maxBackups is how many backups under way a node remembers having recorded.
const maxBackups = 256

// admitBackup lets an admin copy objects, once that is on the record.
func (s *Service) admitBackup(ctx context.Context, connection receipt.PublicKey, request *wire.CopyRequest) error {
	r := s.Keeper.Roster()
	key, err := journal.CheckHello(r.Notary(), request.Hello, connection)
	if err != nil || !r.IsAdmin(key) || request.GetHolds() {
		return errors.New("only an admin may make a backup")
	}
	session := journal.SessionOf(key, connection)
	if s.backups.Contains(session) {
		return nil
	}
	err = s.Access.Record(ctx, []*wire.Reply{{Session: session[:], Action: wire.Action_BACKUP, User: r.NameOf(key)}})
	if err == nil {
		err = s.Access.Flush(ctx)
	}
	if err == nil {
		s.backups.Add(session, true)
	}
	return err
}

// BackupSources returns the nodes as the admin of that hello may ask them.
func BackupSources(ctx context.Context, d *swarm.Dialer, r *roster.Roster, hello *wire.Hello) handover.Sources {
	return sources{ctx, r, func(ctx context.Context, m roster.Member, request *wire.CopyRequest) ([]byte, error) {
		return ask(ctx, d, m, &wire.CopyRequest{Epoch: request.Epoch, Kind: request.Kind, Hello: hello})
	}}
}
