package pgfeed

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// Creating a slot waits for every running transaction that has written.
	slotPatience = 10 * time.Minute

	// A scan may wait for a lock, or for the disk, between two rows.
	scanPatience = time.Minute

	closePatience = time.Second
)

// noTransactionTimeout is apart from sessionSettings because servers before
// version 17 refuse the name.
const noTransactionTimeout = `SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout'`

var errScanStalled = errors.New("pgfeed: the scan has stalled")

type feed[K comparable] struct {
	*source[K]

	replication *pgconn.PgConn
	slot        pglogrepl.CreateReplicationSlotResult
	tables      map[uint32]bool // its keys are the ids that a change can name

	controlMu    sync.Mutex // Follow and Barrier share control
	control      *pgx.Conn
	catalogQuery string
	catalog      string // its result when the checks were made

	applied position
}

func (f *feed[K]) open(ctx context.Context) (err error) {
	if f.control, err = pgx.ConnectConfig(ctx, f.connection); err != nil {
		return err
	}
	if err := f.checkSetup(ctx); err != nil {
		return err
	}

	config := f.connection.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	if f.replication, err = pgconn.ConnectConfig(ctx, config); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, slotPatience)
	defer cancel()
	for _, conn := range []*pgconn.PgConn{f.control.PgConn(), f.replication} {
		if err := conn.Exec(ctx, noTransactionTimeout).Close(); err != nil {
			return err
		}
	}
	f.slot, err = pglogrepl.CreateReplicationSlot(ctx, f.replication, applicationName+"_"+strings.ToLower(rand.Text()), "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "EXPORT_SNAPSHOT"})
	if err != nil {
		return fmt.Errorf("creating a slot, which waits for running transactions: %w", err)
	}

	// The slot's snapshot comes from the log, so it too can hold a commit that
	// other connections do not see yet.
	var exported snapshot
	err = f.inSnapshot(ctx, func() (err error) {
		exported, err = f.currentSnapshot(ctx)
		return err
	})
	if err != nil {
		return err
	}
	_, err = f.awaitSnapshot(ctx, func(now snapshot) bool { return now.includes(exported) })
	return err
}

func (f *feed[K]) checkSetup(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	server, err := checkServer(ctx, f.control)
	if err != nil {
		return err
	}
	// The digest comes first, so that it misses no change after a check.
	f.catalogQuery = catalogQuery(server)
	if f.catalog, err = f.catalogDigest(ctx); err != nil {
		return err
	}
	column, err := checkColumn(ctx, f.control, f.target, server)
	if err != nil {
		return err
	}
	if err := f.keys.check(f.target, column); err != nil {
		return err
	}
	if err := checkPublication(ctx, f.control, f.target); err != nil {
		return err
	}
	f.tables, err = checkTree(ctx, f.control, f.target)
	return err
}

func (f *feed[K]) catalogDigest(ctx context.Context) (string, error) {
	return ask[string](ctx, f, f.catalogQuery, f.target.table, f.target.column, f.target.publication)
}

// ask runs a short query for one value on the control connection.
func ask[T, K comparable](ctx context.Context, f *feed[K], query string, args ...any) (result T, err error) {
	f.controlMu.Lock()
	defer f.controlMu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err = f.control.QueryRow(ctx, query, args...).Scan(&result)
	return result, err
}

// inSnapshot runs read in a transaction that sees the slot's snapshot.
func (f *feed[K]) inSnapshot(ctx context.Context, read func() error) error {
	_, err := f.control.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET TRANSACTION SNAPSHOT "+literal(f.slot.SnapshotName))
	if err == nil {
		err = read()
	}
	if err == nil {
		_, err = f.control.Exec(ctx, "COMMIT")
	}
	return err
}

func (f *feed[K]) Keys(ctx context.Context) iter.Seq2[K, error] {
	return func(yield func(K, error) bool) {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		watchdog := time.AfterFunc(scanPatience, func() { cancel(errScanStalled) })
		defer watchdog.Stop()

		wanted := true
		err := f.inSnapshot(ctx, func() (err error) {
			// In text format, as the stream has it.
			rows := f.control.PgConn().ExecParams(ctx, "SELECT "+quote(f.target.column)+" FROM "+f.target.table, nil, nil, nil, nil)
			var key []K
			for n := 0; rows.NextRow(); n++ {
				if n%1024 == 0 {
					watchdog.Reset(scanPatience)
				}
				if key, err = f.keys.append(key[:0], rows.Values()[0]); err != nil {
					cancel(err)
					break
				}
				if len(key) > 0 && !yield(key[0], nil) {
					wanted = false
					cancel(nil)
					break
				}
			}
			_, err = rows.Close()
			return err
		})
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		if err != nil && wanted {
			yield(*new(K), classify(err))
		}
	}
}

func (f *feed[K]) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closePatience)
	defer cancel()
	hangUp(ctx, f.replication)
	if f.control != nil {
		hangUp(ctx, f.control.PgConn())
	}
}

// hangUp closes a connection, and waits for the server to close its end. By
// then it has dropped the connection's slot.
func hangUp(ctx context.Context, conn *pgconn.PgConn) {
	if conn == nil {
		return
	}
	socket := conn.Conn()
	if !conn.IsClosed() {
		deadline, _ := ctx.Deadline()
		_ = socket.SetDeadline(deadline)
		conn.Frontend().Send(&pgproto3.Terminate{})
		if conn.Frontend().Flush() == nil {
			_, _ = io.Copy(io.Discard, socket)
		}
		_ = conn.Close(ctx)
	}
	select {
	case <-conn.CleanupDone():
	case <-ctx.Done():
		_ = socket.Close()
	}
}
