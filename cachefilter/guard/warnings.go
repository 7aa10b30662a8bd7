package guard

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"
)

const (
	warningInterval = 30 * time.Second // for each Stats.Code
	monitorInterval = time.Second
)

// warnings logs trouble at a bounded rate.
type warnings struct {
	logger *slog.Logger

	mu   sync.Mutex
	last map[Code]time.Time
}

func (w *warnings) log() *slog.Logger { return cmp.Or(w.logger, slog.Default()) }

// warn logs a warning, or a debug message if one of its kind was logged lately.
func (w *warnings) warn(code Code, message, reason string) {
	w.log().Log(context.Background(), w.levelFor(code), message, "reason", reason)
}

func (w *warnings) levelFor(code Code) slog.Level {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.last[code]) < warningInterval {
		return slog.LevelDebug
	}
	w.last[code] = time.Now()
	return slog.LevelWarn
}

// monitor warns of a feed that does not fail, but is behind or held up at two
// looks in a row.
func (g *Guard[K]) monitor(ctx context.Context) {
	for stalled := false; g.HasFeed(); {
		if sleep(ctx, monitorInterval, nil); ctx.Err() != nil {
			return
		}
		before := stalled
		if stalled = !g.trusted(); !before || !stalled {
			continue
		}
		if s := g.Stats(); s.State == Lagging || s.Code == CodeWait {
			g.warnings.warn(s.Code, "guard: not trusted, so every missing key is loaded, and values last only MaxLag", s.Reason)
		}
	}
}
