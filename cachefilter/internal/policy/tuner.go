package policy

import (
	"math"
	"sync/atomic"
)

const (
	firstWindowShare = 0.04
	minWindowShare   = 0.01
	maxWindowShare   = 0.95
	maxShareForOne   = 1.0 / 16 // that one arrival can claim
	maxShareStep     = 0.02     // for one event, which in a tiny cache is otherwise most of it

	windowMargin, mainMargin = 0, 1
	marginDivisor            = 10  // a margin stands for this fraction of the entries
	maxMarginKeys            = 256 // a larger one follows a sample

	// marginStep is how far one return moves the window, in entries. In a loop every
	// entry that a growing window pushes out comes back, and must more than undo the step.
	marginStep = 2
)

// A tuner fits the policy to the workload. It sets the window's share of the budget
// and the weight of recency, from two kinds of evidence: margins, and duels (duel.go).
//
// A margin is the keys that left one space last. A key that is asked for just after
// the window refused it would have been a hit in a slightly larger window; one that
// is asked for just after it left the main space, in a slightly larger main space. The
// share moves until the two are equally common, as in ARC and Cliffhanger.
type tuner struct {
	published atomic.Pointer[watchlist] // for readers: nil while they need not look
	_         [cacheLine]byte           // every miss reads the above

	store     Store
	watchlist *watchlist // nil until the cache has been full
	entries   int        // that the watchlist suits

	share      float64
	recency    float64 // see [Policy.colder]
	extraLooks int     // entries that the hand should look at, besides those that eviction needs
	largeTrust int     // positive while large values are being read

	margins    []leaver // two rings, interleaved
	nextLeaver [2]int
	sampled    uint32 // the fraction of leavers that join a margin, times 1<<32

	duels     []duel // a ring
	nextDuel  int
	untilDuel int // contests and departures
	// Moving averages of wins by candidates (1) and by rivals (-1): in unread duels, and in disputed ones.
	windowLead, recencyLead float64
}

// A leaver is a key in a margin. Its vote is for a larger window if positive.
type leaver struct {
	hash uint64
	vote float64
}

// resize forgets the watched keys, and keeps what was learned from them.
func (t *tuner) resize(entries int) {
	t.entries, t.nextLeaver, t.nextDuel = entries, [2]int{windowMargin, mainMargin}, 0
	t.margins, t.duels, t.watchlist = nil, nil, nil
	if span := entries / marginDivisor; span > 0 {
		keys := min(span, maxMarginKeys)
		t.sampled = uint32(math.MaxUint32 * uint64(keys) / uint64(span))
		t.margins, t.duels = make([]leaver, 2*keys), make([]duel, min(entries/minDuelInterval, maxDuels))
		t.watchlist = newWatchlist(len(t.margins) + 2*len(t.duels))
	}
	t.published.Store(t.watchlist)
}

func (t *tuner) moveShare(step float64) {
	t.share = clamp(t.share+clamp(step, -maxShareStep, maxShareStep), minWindowShare, maxWindowShare)
}

// addToMargin is told of each entry that is evicted, and watches a sample.
func (t *tuner) addToMargin(margin int, id ID, smallness float32, vote float64) {
	const scramble = 0x9e3779b97f4a7c15 // with the serial, so that the sample is not always of the same keys
	if i := t.nextLeaver[margin]; uint32(id*scramble>>32) <= t.sampled {
		t.margins[i] = leaver{id.Hash(), vote * float64(min(smallness, 2))} // a large entry's hit takes more room
		t.watchlist.add(id.Hash(), marginShift, i)
		t.nextLeaver[margin] = (i + 2) % len(t.margins)
	}
}

// asked says that a key was asked for: just now if it missed, and otherwise at some
// time since the policy last looked at it. It forgets the key, so a miss and the
// arrival that follows it count once.
func (t *tuner) asked(hash uint64, missed bool) {
	margin, duel, found := t.watchlist.find(hash)
	if !found {
		return
	}
	if l := &t.margins[margin]; l.hash == hash {
		if l.vote > 0 {
			// If candidates lose every duel, the keys are in a loop, and no window helps.
			l.vote *= clamp(2*(1+t.windowLead), 0, 1)
		}
		t.moveShare(l.vote * marginStep / marginDivisor / float64(len(t.margins)/2))
		*l = leaver{}
	}
	t.askedInDuel(&t.duels[duel], hash, missed)
}

func clamp[T int | float64](x, least, most T) T { return min(max(x, least), most) }
