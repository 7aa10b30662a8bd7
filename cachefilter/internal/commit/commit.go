// Package commit has what the cache and its guard must both assume of a write
// to the user's store.
package commit

import "time"

// Grace is how long after it returned a failed write may still commit. A client
// that times out leaves its COMMIT on the way.
const Grace = time.Minute
