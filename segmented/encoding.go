package segmented

import (
	"bytes"
	"encoding/base64"
	"fmt"
)

// MarshalBinary returns the snapshot that [Filter.WriteTo] would write.
func (f Filter) MarshalBinary() ([]byte, error) {
	if f.isZero() {
		return nil, errZeroFilter
	}
	var buf bytes.Buffer
	buf.Grow(f.Stats().Bytes)
	_, err := f.WriteTo(&buf)
	return buf.Bytes(), err
}

// UnmarshalBinary replaces the filter with the snapshot that is all of data.
// After an error the filter is unchanged. Unless f is the zero value, it is safe
// beside other calls, which see one atomic step.
func (f *Filter) UnmarshalBinary(data []byte) error {
	r := bytes.NewReader(data)
	d, err := (&restorer{r: r}).directory()
	if err != nil {
		return err
	}
	if r.Len() > 0 {
		return fmt.Errorf("%w: %d bytes follow its end", ErrCorrupt, r.Len())
	}
	if f.state == nil {
		f.state = new(state)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dir.Store(d)
	return nil
}

// MarshalText returns the filter's snapshot in standard base64. Packages such as
// encoding/json use it, so a struct with a Filter in it comes back whole.
func (f Filter) MarshalText() ([]byte, error) {
	snapshot, err := f.MarshalBinary()
	if err != nil {
		return nil, err
	}
	return base64.StdEncoding.AppendEncode(nil, snapshot), nil
}

// UnmarshalText is [Filter.UnmarshalBinary] for a snapshot in standard base64.
func (f *Filter) UnmarshalText(text []byte) error {
	snapshot, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return f.UnmarshalBinary(snapshot)
}
