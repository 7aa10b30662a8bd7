package pgfeed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
)

// pingInterval paces the reports that let the server recycle its log. Each asks
// for the server's position, which it otherwise sends only when it is idle.
const pingInterval = 200 * time.Millisecond

var errSilent = errors.New("pgfeed: the replication connection is silent")

// A stream is the state of one Follow.
type stream[K comparable] struct {
	*feed[K]
	apply   func(guard.Change[K])
	decoder decoder[K]

	// Under load, one snapshot and one check serve many transactions.
	visible        *snapshot // at most a pingInterval old, so its ids have not wrapped
	catalogChecked bool      // since visible was taken
}

func (f *feed[K]) Follow(ctx context.Context, apply func(guard.Change[K])) error {
	starting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	// From position 0, the server starts where the slot's snapshot ends.
	err := pglogrepl.StartReplication(starting, f.replication, f.slot.SlotName, 0, pglogrepl.StartReplicationOptions{
		PluginArgs: []string{"proto_version '1'", "publication_names " + literal(quote(f.target.publication))},
	})
	s := stream[K]{feed: f, apply: apply, decoder: decoder[K]{
		keys: f.keys, column: f.target.column, tables: f.tables, keyAt: make(map[uint32]int),
	}}
	for unanswered := time.Duration(0); err == nil; unanswered += pingInterval {
		var heard bool
		if heard, err = s.pingAndListen(ctx); heard {
			unanswered = 0
		} else if err == nil && unanswered >= patience {
			err = errSilent
		}
	}
	return classify(err)
}

// pingAndListen handles the messages of one pingInterval.
func (s *stream[K]) pingAndListen(ctx context.Context) (heard bool, err error) {
	if err := s.replication.Conn().SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return false, err
	}
	err = pglogrepl.SendStandbyStatusUpdate(ctx, s.replication,
		pglogrepl.StandbyStatusUpdate{WALWritePosition: s.applied.get(), ReplyRequested: true})

	s.visible = nil
	interval, cancel := context.WithTimeout(ctx, pingInterval)
	defer cancel()
	for err == nil {
		var message pgproto3.BackendMessage
		if message, err = s.replication.ReceiveMessage(interval); err == nil {
			heard, err = true, s.handle(ctx, message)
		} else if interval.Err() != nil && pgconn.Timeout(err) {
			return heard, ctx.Err()
		}
	}
	return heard, err
}

func (s *stream[K]) handle(ctx context.Context, message pgproto3.BackendMessage) error {
	switch m := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(m)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errors.New("pgfeed: the server ended the stream")
	case *pgproto3.CopyData:
		return s.handleData(ctx, m.Data)
	}
	return nil
}

func (s *stream[K]) handleData(ctx context.Context, data []byte) error {
	if len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		// It follows every commit that ends at or before its position.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		s.applied.advance(keepalive.ServerWALEnd)
		return err
	}
	if len(data) == 0 || data[0] != pglogrepl.XLogDataByteID {
		return errors.New("pgfeed: unknown replication message")
	}
	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return err
	}
	message, err := pglogrepl.Parse(record.WALData)
	if err != nil {
		return fmt.Errorf("pgfeed: decoding the stream: %w", err)
	}
	if commit, ok := message.(*pglogrepl.CommitMessage); ok {
		return s.commit(ctx, commit.TransactionEndLSN)
	}
	return s.decoder.decode(message)
}

func (s *stream[K]) commit(ctx context.Context, end pglogrepl.LSN) error {
	if s.decoder.size() > 0 {
		if err := s.vouch(ctx); err != nil {
			return err
		}
		s.apply(s.decoder.change)
		s.decoder.change = guard.Change[K]{}
	}
	s.applied.advance(end)
	return nil
}

// vouch returns when the decoded transaction is safe to apply.
func (s *stream[K]) vouch(ctx context.Context) error {
	if xid := s.decoder.xid; s.visible == nil || !s.visible.sees(xid) {
		now, err := s.awaitSnapshot(ctx, func(now snapshot) bool { return now.sees(xid) })
		if err != nil {
			return err
		}
		s.visible, s.catalogChecked = &now, false
	}
	// A row that came unstreamed, in an attached partition for one, has no
	// fingerprint. Deleting it could remove another key's.
	if len(s.decoder.change.Deleted) == 0 || s.catalogChecked {
		return nil
	}
	s.catalogChecked = true
	return s.checkCatalog(ctx)
}
