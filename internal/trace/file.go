package trace

import (
	"bufio"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/klauspost/compress/zstd"
)

// ReadFile appends the requests in a file. A name that ends in .gz or .zst is
// decompressed. Errors name the file.
func (t *Trace) ReadFile(name string) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer file.Close() //nolint:errcheck // only read

	switch strings.ToLower(filepath.Ext(name)) {
	case ".gz":
		r, err := gzip.NewReader(file)
		if err != nil {
			return fmt.Errorf("%s: empty, damaged or not gzip: %w", name, err)
		}
		return t.read(name, r, true)
	case ".zst":
		r, err := zstd.NewReader(file)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		defer r.Close()
		return t.read(name, r, true)
	}
	return t.Read(name, file)
}

// Read appends the requests in r. Errors about its contents start with name.
func (t *Trace) Read(name string, r io.Reader) error { return t.read(name, r, false) }

func (t *Trace) read(name string, r io.Reader, decompressed bool) error {
	read, err := t.Layout.reader()
	if err != nil {
		return err
	}
	input, requests, skipped := bufio.NewReaderSize(r, 1<<16), len(t.Requests), t.Skipped
	if err = t.checkStart(input, decompressed); err == nil {
		err = read(t, input)
	}
	switch {
	case err != nil && decompressed && strings.HasSuffix(err.Error(), pipeEnd):
		return fmt.Errorf("%s: %w (decompress FILE first)", name, err)
	case err != nil:
		return fmt.Errorf("%s: %w", name, err)
	case len(t.Requests) > requests:
		return nil
	case t.Skipped > skipped:
		return fmt.Errorf("%s: none of its %d records reads a key", name, t.Skipped-skipped)
	}
	return fmt.Errorf("%s: empty: it holds no request", name)
}

// pipeThrough is advice. Without the -, cachereplay would not read the pipe.
func pipeThrough(command string) string { return "pipe it in: " + command + pipeEnd }

const pipeEnd = " < FILE | cachereplay [flags] -"

// containers are what people may take for a trace. Each is known by the bytes at
// an offset.
var containers = []struct {
	offset            int
	magic, what, cure string
}{
	{0, "\x1f\x8b\x08", "gzip data", "give it a name that ends in .gz, or " + pipeThrough("gzip -dc")},
	{0, "\x28\xb5\x2f\xfd", "zstd data", "give it a name that ends in .zst, or " + pipeThrough("zstd -dc")},
	{4, "1AY&SY", "bzip2 data", pipeThrough("bzip2 -dc")},
	{0, "\xfd7zXZ\x00", "xz data", pipeThrough("xz -dc")},
	{0, "\x04\x22\x4d\x18", "LZ4 data", pipeThrough("lz4 -dc")},
	{0, "PK\x03\x04", "a zip archive or a spreadsheet", "unpack it, or export it as CSV"},
	{257, "ustar\x00", "a tar archive", "unpack it"},
	{257, "ustar  \x00", "a tar archive", "unpack it"},
	{0, "PAR1\x15", "a Parquet file", "export it as CSV"},
}

// checkStart names the cause where a file's first bytes show that it cannot be read.
func (t *Trace) checkStart(input *bufio.Reader, decompressed bool) error {
	peeked, err := input.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("damaged or unreadable: %w", err)
	}
	start := string(peeked)
	for _, c := range containers {
		switch {
		case !strings.HasPrefix(start[min(c.offset, len(start)):], c.magic):
		case decompressed:
			return fmt.Errorf("not text: what it decompresses to is %s, which must be unpacked too", c.what)
		default:
			return fmt.Errorf("not text but %s: %s", c.what, c.cure)
		}
	}
	if !strings.EqualFold(t.Layout.Format, "oracleGeneral") && looksLikeOracleGeneral(peeked) {
		return errors.New("not text: it looks like libCacheSim's binary records, for which use -format oracleGeneral, without -key")
	}
	return nil
}
