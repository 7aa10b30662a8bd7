package workload

import "github.com/cuckoocache/cuckoocache/internal/trace"

// A sizing gives each key its cost.
type sizing func(key int) int64

func usual(int) int64   { return UsualCost }
func tenfold(int) int64 { return 10 * UsualCost }

// mixed spreads costs over a factor of 64, with a mean of about UsualCost.
func mixed(key int) int64 { return UsualCost / 18 << (uint64(key) * 0x9e3779b97f4a7c15 >> 32 % 7) }

// What a user does whose session is not found.
const (
	logsInAgain = true
	carriesOn   = false
)

// sessions keeps a share of the cache's size live. A request reads one, and 1 time
// in 10 the user then logs in under a new key. The old one is left to be evicted.
func sessions(share float64, logsInAfterMiss bool, cost sizing) program {
	return func(c *client) func() {
		live := make([]int, c.entries(share))
		for i := range live {
			live[i] = c.create(cost(c.keys))
		}
		return func() {
			key := &live[c.rng.IntN(len(live))]
			if !c.get(*key) && logsInAfterMiss || c.rng.IntN(10) == 0 {
				*key = c.create(cost(c.keys))
			}
		}
	}
}

// carts are sessions that every third request writes back, at a new cost.
func carts(share float64) program {
	return func(c *client) func() {
		live := make([]int, c.entries(share))
		for i := range live {
			live[i] = c.create(UsualCost)
		}
		return func() {
			key := &live[c.rng.IntN(len(live))]
			if !c.get(*key) || c.rng.IntN(10) == 0 {
				*key = c.create(UsualCost)
			} else if c.rng.IntN(3) == 0 {
				c.cache.Set(*key, c.nearUsualCost())
			}
		}
	}
}

// delayed writes a key, and reads the one that it wrote a share of the cache's size earlier.
func delayed(c *client, lag float64, write func() (key int), read func(key int)) func() {
	pending, written := make([]int, c.entries(lag)), 0
	return func() {
		key := &pending[written%len(pending)]
		if written++; written > len(pending) {
			read(*key)
		}
		*key = write()
	}
}

// tokens are each written, and read once after a lag. A miss stores nothing.
func tokens(lag float64, cost sizing) program {
	return func(c *client) func() {
		return delayed(c, lag, func() int { return c.create(cost(c.keys)) }, func(key int) { c.get(key) })
	}
}

// largeTokens each cost a share of the budget, and are read just before the next is written.
func largeTokens(share float64) program {
	return func(c *client) func() {
		return tokens(0, func(int) int64 { return int64(c.entries(share)) * UsualCost })(c)
	}
}

// batches writes new keys for a share of the cache's size, reads each once, and starts again.
func batches(share float64) program {
	return func(c *client) func() {
		n, i := c.entries(share), 0
		var last int
		return func() {
			if i = (i + 1) % (2 * n); i > 0 && i <= n {
				last = c.create(UsualCost)
			} else {
				c.get(last - i%n)
			}
		}
	}
}

// redeemedTokens are deleted when they are read, but every other one is never read.
func redeemedTokens(lag float64) program {
	return func(c *client) func() {
		return delayed(c, lag, func() int { return c.create(UsualCost) }, func(key int) {
			if c.rng.IntN(2) == 0 && c.get(key) {
				c.cache.Del(key)
			}
		})
	}
}

// mailboxes are tokens whose keys are used again: there are twice as many as fit.
func mailboxes(lag float64) program {
	return func(c *client) func() {
		first := c.newKeys(2 * c.size)
		return delayed(c, lag, func() int {
			key := first + c.rng.IntN(2*c.size)
			c.cache.Set(key, UsualCost)
			return key
		}, func(key int) { c.get(key) })
	}
}

// news writes an item, and reads two whose ages are exponential with a mean of lag.
func news(lag float64) program {
	return func(c *client) func() {
		const most = 1 << 30
		first, written := c.newKeys(most), 0
		return func() {
			c.cache.Set(first+written, UsualCost)
			for range 2 {
				c.get(first + max(written-int(c.rng.ExpFloat64()*lag*float64(c.size)), 0))
			}
			written++
		}
	}
}

// popularKeys draws by Zipf's law from ten times as many keys as fit.
func popularKeys(c *client) func() int {
	first, next := c.newKeys(10*c.size), trace.ZipfKeys(c.rng, 10*c.size, 0.9)
	return func() int { return first + next() }
}

func zipf(cost sizing) program {
	return func(c *client) func() {
		next := popularKeys(c)
		return func() {
			key := next()
			c.fetch(key, cost(key))
		}
	}
}

// resized is zipf in which half of the requests are updates to a new cost.
func resized(c *client) func() {
	next := popularKeys(c)
	return func() {
		if key, cost := next(), c.nearUsualCost(); c.rng.IntN(2) == 0 {
			c.cache.Set(key, cost)
		} else {
			c.fetch(key, cost)
		}
	}
}

// uniform draws evenly from a number of keys that is a share of the cache's size.
func uniform(share float64, cost sizing) program {
	return func(c *client) func() {
		first := c.newKeys(c.entries(share))
		return func() {
			key := first + c.rng.IntN(c.entries(share))
			c.fetch(key, cost(key))
		}
	}
}

func loop(share float64) program {
	return func(c *client) func() {
		first, i := c.newKeys(c.entries(share)), 0
		return func() {
			c.fetch(first+i%c.entries(share), UsualCost)
			i++
		}
	}
}

// oneTime stores values that nobody reads, each of just under a share of the budget.
func oneTime(share float64) program {
	return func(c *client) func() {
		return func() { c.create(int64(c.entries(share))*UsualCost - 1) }
	}
}

// absent reads keys that are never stored, and leaves them out of the hit ratio.
func absent(c *client) func() { return func() { c.cache.Get(c.newKeys(1)) } }

// beside gives 1 step in n to the second program, and the rest to the first.
func beside(most program, n int, few program) program {
	return func(c *client) func() {
		often, seldom := most(c), few(c)
		return func() {
			if c.rng.IntN(n) == 0 {
				seldom()
			} else {
				often()
			}
		}
	}
}
