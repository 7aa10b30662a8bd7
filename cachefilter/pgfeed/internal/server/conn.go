package server

import (
	"context"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

func hangUpOnError(ctx context.Context, conn *pgconn.PgConn, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	err := step(ctx)
	if err != nil {
		HangUp(conn)
	}
	return err
}

// HangUp closes a connection, and waits for the server to close its end. By
// then it has dropped the connection's slot.
func HangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), ClosePatience)
	defer cancel()
	socket := conn.Conn()
	if !conn.IsClosed() {
		_ = socket.SetDeadline(time.Now().Add(ClosePatience))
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

// Row returns the first row of a query as text. It uses the simple protocol,
// which poolers and replication connections both accept.
func Row(ctx context.Context, conn *pgconn.PgConn, query string) (row []string, err error) {
	results, err := conn.Exec(ctx, query).ReadAll()
	if err != nil {
		return nil, err
	}
	for _, value := range results[0].Rows[0] {
		row = append(row, string(value))
	}
	return row, nil
}

// Quote returns a name as an SQL identifier.
func Quote(name string) string { return pgx.Identifier{name}.Sanitize() }
