// Package wal reads one logical replication stream, and hands each subscriber
// the keys that its tables' committed transactions changed.
//
// It owns the replication connection and the slot. It knows nothing of Go key
// types or of the catalog, runs no user code, and waits for no subscriber.
package wal

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
)

// pingInterval paces the reports that let the server recycle its log. Each asks
// for the server's position, which it otherwise sends only when it is idle.
const pingInterval = 200 * time.Millisecond

// A Slot is a temporary replication slot, which goes with its connection.
type Slot struct {
	name  string
	start LSN

	// Snapshot holds all that the slot will not stream. It comes from the log, so
	// it can hold a commit that other connections do not see yet.
	Snapshot Snapshot
}

// CreateSlot waits for every running transaction that has written.
func CreateSlot(ctx context.Context, conn *pgconn.PgConn) (s Slot, err error) {
	if err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").Close(); err != nil {
		return s, err
	}
	s.name = server.ApplicationName + "_" + strings.ToLower(rand.Text())
	created, err := pglogrepl.CreateReplicationSlot(ctx, conn, s.name, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "USE_SNAPSHOT"})
	if err != nil {
		return s, err
	}
	if s.start, err = pglogrepl.ParseLSN(created.ConsistentPoint); err != nil {
		return s, err
	}
	row, err := server.Row(ctx, conn, "SELECT pg_current_snapshot(); COMMIT")
	if err != nil {
		return s, err
	}
	s.Snapshot, err = ParseSnapshot(row[0])
	return s, err
}

// A Stream is a running replication connection.
type Stream struct {
	*Decoder

	// Received is a position up to which every commit is in its queues.
	Received Watermark[LSN]

	// Acknowledged is the position up to which the server may recycle its log.
	Acknowledged Watermark[LSN]

	slot     string
	socket   net.Conn
	frontend *pgproto3.Frontend
	pings    atomic.Int64 // since the last message
}

// Start takes over conn, unless it fails. The caller must then call Run.
func Start(ctx context.Context, conn *pgconn.PgConn, slot Slot, publication string) (*Stream, error) {
	err := pglogrepl.StartReplication(ctx, conn, slot.name, 0, pglogrepl.StartReplicationOptions{PluginArgs: []string{
		// Transactions come whole, after their commits. With "streaming", which sends them
		// as they are written, versions 14 to 18 can leave out the rollback of a savepoint,
		// and can drop the rows of a table that was published meanwhile.
		"proto_version '1'",
		"publication_names '" + strings.ReplaceAll(server.Quote(publication), "'", "''") + "'",
	}})
	if err != nil {
		return nil, err
	}
	raw, err := conn.Hijack() // a PgConn cannot send while it receives
	if err != nil {
		return nil, err
	}
	s := &Stream{Decoder: newDecoder(), slot: slot.name, socket: raw.Conn, frontend: raw.Frontend}
	s.Received.Raise(slot.start)
	s.Acknowledged.Raise(slot.start)
	return s, nil
}

// Slot returns the name of the slot.
func (s *Stream) Slot() string { return s.slot }

// Silence is how long the server has left pings unanswered.
func (s *Stream) Silence() time.Duration { return time.Duration(s.pings.Load()) * pingInterval }

// Run receives until ctx ends or the stream breaks, and calls broken with the
// reason, which must end ctx. It returns when the server has dropped the slot,
// or has had its time to.
func (s *Stream) Run(ctx context.Context, broken func(error)) {
	var pinger sync.WaitGroup
	pinger.Go(func() {
		broken(s.ping(ctx))
		_ = s.socket.SetDeadline(time.Now().Add(server.ClosePatience))
		_ = s.send(&pgproto3.Terminate{})
	})
	broken(s.receive())
	pinger.Wait()
	_, _ = io.Copy(io.Discard, s.socket)
	_ = s.socket.Close()
}

func (s *Stream) ping(ctx context.Context) error {
	ticker := time.NewTicker(pingInterval)
	defer ticker.Stop()
	for reported := s.Acknowledged.Level(); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		s.pings.Add(1)
		// A sender whose last report has no flushed position cannot be a synchronous
		// standby. Only such a position moves the slot, so it is taken back at once.
		var reports []pgproto3.FrontendMessage
		acknowledged, received := s.Acknowledged.Level(), s.Received.Level()
		if acknowledged > reported {
			reported, reports = acknowledged, append(reports, statusUpdate(acknowledged, acknowledged, false))
		}
		if err := s.send(append(reports, statusUpdate(received, 0, true))...); err != nil {
			return err
		}
	}
}

func statusUpdate(received, flushed LSN, wantsReply bool) *pgproto3.CopyData {
	const postgresEpoch = 946_684_800_000_000
	data, _ := binary.Append(nil, binary.BigEndian, struct {
		kind                      byte
		written, flushed, applied LSN
		microseconds              int64
		wantsReply                bool
	}{pglogrepl.StandbyStatusUpdateByteID, received, flushed, received, time.Now().UnixMicro() - postgresEpoch, wantsReply})
	return &pgproto3.CopyData{Data: data}
}

func (s *Stream) send(messages ...pgproto3.FrontendMessage) (err error) {
	var data []byte
	for _, message := range messages {
		if data, err = message.Encode(data); err != nil {
			return err
		}
	}
	err = s.socket.SetWriteDeadline(time.Now().Add(server.Patience))
	if err == nil {
		_, err = s.socket.Write(data)
	}
	return err
}

func (s *Stream) receive() error {
	for {
		message, err := s.frontend.Receive()
		s.pings.Store(0)
		switch m := message.(type) {
		case *pgproto3.CopyData:
			err = s.handle(m.Data)
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(m)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			err = errors.New("the server ended the stream")
		}
		if err != nil {
			return err
		}
	}
}

func (s *Stream) handle(data []byte) error {
	if len(data) > 0 && data[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		// It follows every commit that ends at or before its position.
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data[1:])
		s.Received.Raise(keepalive.ServerWALEnd)
		return err
	}
	if len(data) == 0 || data[0] != pglogrepl.XLogDataByteID {
		return errors.New("unknown replication message")
	}
	record, err := pglogrepl.ParseXLogData(data[1:])
	if err != nil {
		return err
	}
	committed, err := s.decode(record.WALData)
	if committed != 0 {
		s.Received.Raise(committed)
	}
	return err
}
