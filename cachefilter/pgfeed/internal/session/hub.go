package session

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/cuckoocache/cuckoocache/cachefilter/guard"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/catalog"
	"github.com/cuckoocache/cuckoocache/cachefilter/pgfeed/internal/server"
)

// maxTurns bounds the connections that a hub opens for scans. Tables with no scan
// have as many turns of their own, so that they do not wait for one.
const maxTurns = 4

// A Hub starts a session when a table needs one.
type Hub struct {
	dialer      server.Dialer
	publication string

	ctx          context.Context
	stop         context.CancelCauseFunc
	scans, joins chan struct{} // hold a token for each turn that is taken

	mu      sync.Mutex
	current *session
}

// NewHub does not connect.
func NewHub(dialer server.Dialer, publication string) *Hub {
	h := &Hub{dialer: dialer, publication: publication, scans: make(chan struct{}, maxTurns), joins: make(chan struct{}, maxTurns)}
	h.ctx, h.stop = context.WithCancelCause(context.Background())
	return h
}

// Close fails every table, and waits until the slot is dropped.
func (h *Hub) Close() {
	h.stop(server.Errorf("the Conn is closed"))
	if s := h.latest(); s != nil {
		<-s.done
	}
}

func (h *Hub) latest() *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

// session returns a running session on srv.
func (h *Hub) session(ctx context.Context, srv *server.Server, reader catalog.Reader) (*session, error) {
	s := h.latest()
	if s != nil && !s.server.Same(srv) {
		s.fail(server.ErrReplaced)
	}
	if s == nil || s.ctx.Err() != nil {
		if s != nil {
			<-s.done // so that the hub never has two slots
		}
		if s = h.replace(s, srv, reader); s == nil {
			return nil, context.Cause(h.ctx)
		}
	}
	if !s.server.Same(srv) {
		return nil, server.ErrReplaced
	}
	return s, s.waitUntilReady(ctx)
}

func (h *Hub) replace(old *session, srv *server.Server, reader catalog.Reader) *session {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current == old && h.ctx.Err() == nil {
		h.current = startSession(h.ctx, srv, reader)
	}
	return h.current
}

// A Request says what to follow.
type Request struct {
	Targets []catalog.Target // the first is scanned, unless it is a dependent like the others

	// CheckKey refuses key columns that the caller cannot read rightly. It is
	// given each target's shape, beside that of the first.
	CheckKey func(shape, first *catalog.Shape, _ server.Facts) error
}

// bareNames returns those of the tables that have no schema.
func (r Request) bareNames() (names []string) {
	for _, t := range r.Targets {
		if t.Schema == "" {
			names = append(names, t.Table)
		}
	}
	return names
}

// Open checks the set-up, joins the stream and takes the snapshot for a scan.
func (h *Hub) Open(ctx context.Context, r Request) (_ *Table, err error) {
	ctx, release := within(ctx, h.ctx)
	defer release()
	t := &Table{replicaLag: guard.ReplicaLag(ctx)}
	defer func() {
		if err != nil {
			t.Close()
			if ctx.Err() != nil {
				err = context.Cause(ctx)
			}
		}
	}()

	srv, err := h.connect(ctx, t, r)
	if err != nil {
		return nil, err
	}
	if err := srv.Loaders.CheckLag(t.replicaLag); err != nil {
		return nil, err
	}
	reader := catalog.Reader{Publication: h.publication, Version: srv.Version}
	if t.shapes, err = describe(ctx, t.scan.conn, reader, srv, r); err != nil {
		return nil, err
	}
	t.KeyColumns, t.Charset, t.schemas = t.shapes[0].KeyColumns, srv.Charset, srv.Loaders.Schemas
	s, err := h.session(ctx, srv, reader)
	if err == nil && !s.canStream(t.shapes) {
		s.fail(errSlotTooOld)
		s, err = h.session(ctx, srv, reader)
	}
	if err != nil {
		return nil, err
	}
	if err := srv.Loaders.CheckServer(s.server.Facts, s.history); err != nil {
		return nil, err
	}
	return t, t.join(ctx, s)
}

// connect gives t the connection for its scan.
func (h *Hub) connect(ctx context.Context, t *Table, r Request) (srv *server.Server, err error) {
	defer guard.ReportWait(ctx, "")
	turns := h.scans
	if r.Targets[0].Dependent {
		turns = h.joins
	}
	for {
		select {
		case turns <- struct{}{}:
			t.scan.release = func() { <-turns }
			srv, t.scan.conn, err = h.dialer.Dial(ctx, r.bareNames())
			return srv, err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(reportInterval):
			what := "the scans of other tables"
			if s := h.latest(); s != nil {
				what = cmp.Or(s.waitingFor(), what)
			}
			guard.ReportWait(ctx, what)
		}
	}
}

func describe(ctx context.Context, conn *pgx.Conn, reader catalog.Reader, srv *server.Server, r Request) (shapes []*catalog.Shape, err error) {
	ctx, cancel := context.WithTimeout(ctx, scanPatience)
	defer cancel()
	for _, target := range r.Targets {
		target, err := target.Locate(ctx, conn, srv.Loaders)
		if err != nil {
			return nil, err
		}
		shape, err := reader.Describe(ctx, conn, target)
		shapes = append(shapes, shape)
		if err == nil {
			err = shape.CheckColumns(srv.Role)
		}
		if err == nil {
			err = r.CheckKey(shape, shapes[0], srv.Facts)
		}
		if err == nil {
			err = shape.CheckStream(ctx, conn)
		}
		if err != nil {
			return nil, err
		}
	}
	return shapes, nil
}

// within returns a context that also ends with parent, for parent's cause.
func within(ctx, parent context.Context) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(parent, func() { cancel(context.Cause(parent)) })
	if parent.Err() != nil {
		cancel(context.Cause(parent))
	}
	return ctx, func() { stop(); cancel(nil) }
}
