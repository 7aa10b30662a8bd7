// Package session follows any number of tables over one replication slot.
//
// A Hub keeps a session running. A session is one slot on one server, with three
// goroutines: the stream's, which queues transactions for each Table; the
// prober's, which alone uses the control connection; and the pool watcher's.
// A Table is one scan and the changes after it. It fails alone, and with its session.
package session

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/wal"
)

const (
	// Creating a slot waits for every running transaction that has written.
	slotPatience = 10 * time.Minute

	// reportInterval is how often a wait is looked into.
	reportInterval = 50 * time.Millisecond
)

type session struct {
	ctx   context.Context // its cause is why the session ended
	fail  context.CancelCauseFunc
	ready chan struct{} // closed when the fields below are set
	done  chan struct{} // closed when the connections are

	server  *server.Server
	reader  catalog.Reader
	waiting atomic.Pointer[string] // what holds up the slot

	history    server.History
	stream     *wal.Stream
	prober     *prober
	beforeSlot stampSet
	settled    stampSet // no open transaction spans the changes that made these
}

func startSession(ctx context.Context, srv *server.Server, reader catalog.Reader) *session {
	s := &session{server: srv, reader: reader, ready: make(chan struct{}), done: make(chan struct{})}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	s.report("")
	go func() {
		defer close(s.done)
		s.fail(s.run())
	}()
	return s
}

func (s *session) run() error {
	conn, err := s.server.Connect(s.ctx)
	if err != nil {
		return err
	}
	control := &control{server: s.server, conn: conn}
	defer control.close()
	slot, err := s.openStream(conn)
	if err != nil {
		return err
	}
	control.stream = s.stream
	s.prober = newProber(control, s.reader)

	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { s.stream.Run(s.ctx, func(err error) { s.fail(fmt.Errorf("the stream broke: %w", err)) }) })
	if pool := s.server.WatchPool(); pool != nil {
		wg.Go(func() { s.fail(s.watchPool(pool)) })
	}
	err = waitUntilVisible(s.ctx, conn, s.report, func(now wal.Point) bool { return now.Snapshot.Includes(slot.Snapshot) })
	if err == nil {
		close(s.ready)
		err = s.prober.run(s.ctx)
	}
	s.fail(err)
	return err
}

func (s *session) openStream(control *pgx.Conn) (slot wal.Slot, err error) {
	ctx, cancel := context.WithTimeout(s.ctx, slotPatience)
	defer cancel()
	if err := server.CheckSpare(ctx, control, 1); err != nil {
		return slot, err
	}
	stamps, err := s.reader.AllStamps(ctx, control)
	if err != nil {
		return slot, err
	}
	s.beforeSlot.add(stamps)
	s.settled.add(stamps) // by the time that the slot is made

	conn, err := s.server.ConnectReplication(ctx)
	if err != nil {
		return slot, err
	}
	if s.history, err = server.HistoryOf(ctx, conn); err == nil {
		slot, err = s.createSlot(ctx, conn, control)
	}
	if err == nil {
		err = server.CheckSpare(ctx, control, 0)
	}
	if err == nil {
		s.stream, err = wal.Start(ctx, conn, slot, s.reader.Publication)
	}
	if err != nil {
		server.HangUp(conn)
	}
	return slot, err
}

// createSlot uses the control connection to name what the slot waits for, and to
// give way if others have taken the last senders or slots meanwhile.
func (s *session) createSlot(ctx context.Context, conn *pgconn.PgConn, control *pgx.Conn) (slot wal.Slot, err error) {
	// A proxy may have given the connection a pid of its own.
	row, err := server.Row(ctx, conn, "SELECT pg_backend_pid()")
	if err != nil {
		return slot, err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	created := make(chan struct{})
	go func() {
		defer close(created)
		slot, err = wal.CreateSlot(ctx, conn)
	}()
	for pause := reportInterval; ; pause = min(2*pause, time.Second) {
		select {
		case <-created:
			if err != nil && ctx.Err() != nil {
				err = context.Cause(ctx)
			}
			s.report("")
			return slot, err
		case <-time.After(pause):
		}
		var pids []int32
		if err := control.QueryRow(ctx, "SELECT pg_blocking_pids($1::text::int)", row[0]).Scan(&pids); err != nil {
			abandon(err)
		} else if err := server.CheckSpare(ctx, control, 0); err != nil {
			abandon(err)
		} else if len(pids) > 0 {
			s.report(writerName(pids[0]) + ", which holds up the creation of the replication slot")
		}
	}
}

func (s *session) report(what string) { s.waiting.Store(&what) }

func (s *session) waitingFor() string { return *s.waiting.Load() }

func (s *session) waitUntilReady(ctx context.Context) error {
	defer guard.ReportWait(ctx, "")
	for {
		select {
		case <-s.ready:
			return context.Cause(s.ctx)
		case <-s.done:
			return context.Cause(s.ctx)
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(reportInterval):
			guard.ReportWait(ctx, s.waitingFor())
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// A signal wakes one goroutine, and remembers one call that came too early.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

func (s signal) clear() {
	select {
	case <-s:
	default:
	}
}
